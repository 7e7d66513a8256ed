"""How many workflows may run at once: the ConfigMap's two limits, and the label by which a namespace has its own."""

import contextlib
import logging

import anyio
from msgspec import Raw

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import decode_metadata
from tiphys.controller.kube.client.watch import Watch
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.model.events.locks import Lock, LockKind
from tiphys.controller.model.names import ARGO

LIMIT_LABEL = ARGO + "parallelism-limit"
NO_LIMIT = 1 << 30

logger = logging.getLogger(__name__)


class Parallelism:
    """Gives the limits that are in force now. It is also the `Watcher` of the namespaces that have the label."""

    def __init__(self, config_watcher: ConfigWatcher) -> None:
        self.caught_up = anyio.Event()
        self._config_watcher = config_watcher
        self._from_labels: dict[str, int] = {}
        self._unlisted: set[str] = set()

    def limits(self, namespace: str) -> bool:
        return bool(self._config_watcher.now.parallelism or self._namespace_limit(namespace))

    def limit_of(self, slot: Lock) -> int:
        everywhere = slot.kind is LockKind.CONTROLLER
        return (
            self._config_watcher.now.parallelism if everywhere else self._namespace_limit(slot.namespace)
        ) or NO_LIMIT

    def _namespace_limit(self, namespace: str) -> int:
        return self._from_labels.get(namespace, self._config_watcher.now.namespace_parallelism)

    async def watch_namespace_labels(self, api: Api) -> None:
        with contextlib.suppress(ApiError):
            await Watch(api, "/api/v1/namespaces", {"labelSelector": LIMIT_LABEL}, self).run()
        logger.info("namespaces cannot be listed, so their label %s has no effect", LIMIT_LABEL)
        self.caught_up.set()

    def listing(self) -> None:
        self._unlisted = set(self._from_labels)

    async def listed(self) -> None:
        self._from_labels = {name: limit for name, limit in self._from_labels.items() if name not in self._unlisted}
        self.caught_up.set()

    def failed(self, error: ApiError) -> None:
        if error.status == 403 and not self.caught_up.is_set():
            raise error

    async def changed(self, raw: Raw, removed: bool) -> None:
        namespace = decode_metadata(raw)
        self._unlisted.discard(namespace.name)
        if removed:
            self._from_labels.pop(namespace.name, None)
        elif (text := namespace.labels.get(LIMIT_LABEL, "")).isdigit():
            self._from_labels[namespace.name] = min(int(text), NO_LIMIT)
        else:
            logger.warning("namespace %s: the label %s is not a whole number: %r", namespace.name, LIMIT_LABEL, text)
