"""The ConfigMap's `namespace`, which confines the controller as `--managed-namespace` does."""

from msgspec import Raw

from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import decode_identity
from tiphys.controller.kube.client.watch import Watcher
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.model.names import CONTROLLER_ORIGIN
from tiphys.controller.service.workers.pool import WorkerPool
from tiphys.store.interface import Reader


async def namespace_to_watch(log: Reader, config_watcher: ConfigWatcher) -> str:
    """Empty for all of them, which it must be while a workflow that began elsewhere has yet to finish."""
    if not (wanted := config_watcher.now.namespace):
        return ""
    running = {info.stream.namespace for info in await log.open_streams(CONTROLLER_ORIGIN)}
    return wanted if running <= {wanted} else ""


class NamespaceFilter:
    """A `Watcher` of Workflows that passes over those of other namespaces, unless they are running already."""

    def __init__(self, watcher: Watcher, config_watcher: ConfigWatcher, workers: WorkerPool) -> None:
        self._watcher = watcher
        self._config_watcher = config_watcher
        self._workers = workers

    def listing(self) -> None:
        self._watcher.listing()

    async def listed(self) -> None:
        await self._watcher.listed()

    def failed(self, error: ApiError) -> None:
        self._watcher.failed(error)

    async def changed(self, raw: Raw, removed: bool) -> None:
        if self._config_watcher.now.namespace and not removed:
            seen = decode_identity(raw)
            if not self._config_watcher.serves(seen.namespace) and seen.uid not in self._workers.running:
                return
        await self._watcher.changed(raw, removed)
