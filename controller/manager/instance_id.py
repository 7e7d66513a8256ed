"""Which instance id the controller serves. A new one waits for the old one's workflows, so that none is orphaned."""

import contextlib
import logging

import anyio

from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.model import names
from tiphys.controller.service.isolation.crash_loop import MOST_CRASHES, CrashCounter, work_on
from tiphys.controller.service.isolation.quarantine import Unreplayable, replayed
from tiphys.controller.service.workers.pool import WorkerPool
from tiphys.store.interface import Reader

POLL_SECONDS = 0.5

logger = logging.getLogger(__name__)


async def instance_to_serve(log: Reader, config_watcher: ConfigWatcher, crashes: CrashCounter) -> str:
    for info in sorted(await log.open_streams(names.CONTROLLER_ORIGIN), key=lambda info: info.version):
        if crashes.count(work := work_on(info.stream.key, info.version)) < MOST_CRASHES:
            with contextlib.suppress(Unreplayable), crashes.during(work):
                return (await replayed(log, info))[0].workflow.labels.get(names.INSTANCE_LABEL, "")
    return config_watcher.now.instance_id


async def until_superseded(instance: str, config_watcher: ConfigWatcher, workers: WorkerPool) -> None:
    while True:
        while config_watcher.now.instance_id == instance:
            await config_watcher.replaced.wait()
        wanted, running = config_watcher.now.instance_id, len(workers.running)
        logger.warning("instanceID %r replaces %r once its %d running workflows have ended", wanted, instance, running)
        while config_watcher.now.instance_id != instance:
            if not workers.running:
                return
            await anyio.sleep(POLL_SECONDS)
