"""Which instance id the controller serves. A new one waits for the old one's workflows, so that none is orphaned."""

import contextlib
import logging

import anyio

from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.model import names
from tiphys.controller.service.isolation.crash_loop import MAX_CRASHES, CrashCounter, work_key
from tiphys.controller.service.isolation.replay import Unreplayable, replayed
from tiphys.controller.service.workers.pool import WorkerPool
from tiphys.store.interface import Reader

POLL_SECONDS = 0.5

logger = logging.getLogger(__name__)


async def instance_to_serve(log: Reader, config_watcher: ConfigWatcher, crashes: CrashCounter) -> str:
    """That of the log's unfinished workflows, read from the shortest stream, or the ConfigMap's if there are none."""
    for info in sorted(await log.open_streams(names.CONTROLLER_ORIGIN), key=lambda info: info.version):
        work = work_key(info.stream.key, info.version)
        if crashes.count(work) < MAX_CRASHES:
            with contextlib.suppress(Unreplayable), crashes.during(work):
                state, _ = await replayed(log, info)
                return state.workflow.labels.get(names.INSTANCE_LABEL, "")
    return config_watcher.now.instance_id


async def until_superseded(instance: str, config_watcher: ConfigWatcher, workers: WorkerPool) -> None:
    """Return once the ConfigMap names another instance, and no workflow is running."""
    while True:
        while config_watcher.now.instance_id == instance:
            await config_watcher.replaced.wait()
        wanted = config_watcher.now.instance_id
        running = len(workers.running)
        logger.warning("instanceID %r replaces %r once its %d running workflows have ended", wanted, instance, running)
        while config_watcher.now.instance_id != instance:
            if not workers.running:
                return
            await anyio.sleep(POLL_SECONDS)
