"""A semaphore's limit, which is in a ConfigMap."""

import msgspec

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import config_map_path
from tiphys.controller.kube.references.config_maps import ConfigMap
from tiphys.controller.model.events.locks import Lock
from tiphys.controller.service.runtime import RetryableError, TerminalError


async def semaphore_limit(api: Api, lock: Lock) -> int:
    """It may be in another namespace, so an error does not tell what that holds, or what it lacks."""
    try:
        raw = await api.find(config_map_path(lock.namespace, lock.name))
    except ApiError as error:
        raise (RetryableError if error.transient else TerminalError)(f"the semaphore {lock}: {error}") from error
    text = msgspec.json.decode(raw, type=ConfigMap).data.get(lock.key, "").strip() if raw else ""
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise TerminalError(f"the semaphore {lock}: its ConfigMap or key is not found, or does not hold a whole number")
    return int(text)
