"""The last lines that a failed container wrote, which are gone once its pod is."""

import contextlib

import anyio

from tiphys.controller.kube.client.api import Api, ApiError
from tiphys.controller.kube.pods.logs import read_log
from tiphys.controller.kube.pods.parse import ApiPod
from tiphys.controller.model.pods import last_lines

# The pod's failure is not acted on until this is over.
PATIENCE_SECONDS = 2.0
_LONGEST_READ = 1 << 20


async def last_output(api: Api, pod: ApiPod, lines: int) -> str:
    """Empty if nothing failed, or if the output cannot be had."""
    if lines and (container := pod.failed_container):
        where = pod.metadata.namespace, pod.metadata.name, container
        with anyio.move_on_after(PATIENCE_SECONDS), contextlib.suppress(ApiError):
            log = await read_log(api, *where, _LONGEST_READ, tailLines=str(lines))
            return last_lines(log.decode(errors="replace"), lines)
    return ""
