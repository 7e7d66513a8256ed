"""Which instance id the controller serves. A new one waits for the old one's workflows, so that none is orphaned."""

import contextlib
import logging

import anyio

from tiphys.controller.kube.config.watcher import Configuration
from tiphys.controller.model import names
from tiphys.controller.service.isolation.crash_loop import MOST_CRASHES, Crashes, work_on
from tiphys.controller.service.isolation.quarantine import Unreplayable, replayed
from tiphys.controller.service.workers.pool import Workers
from tiphys.store.sqlite.reader import Reader

POLL_SECONDS = 0.5

logger = logging.getLogger(__name__)


def selector_for(instance: str) -> str:
    return f"{names.INSTANCE_LABEL}={instance}" if instance else f"!{names.INSTANCE_LABEL}"


async def instance_to_serve(log: Reader, configuration: Configuration, crashes: Crashes) -> str:
    for info in sorted(await log.open_streams(names.CONTROLLER_ORIGIN), key=lambda info: info.version):
        if crashes.count(work := work_on(info.stream.key, info.version)) < MOST_CRASHES:
            with contextlib.suppress(Unreplayable), crashes.during(work):
                return (await replayed(log, info))[0].workflow.labels.get(names.INSTANCE_LABEL, "")
    return configuration.now.instance_id


async def until_superseded(instance: str, configuration: Configuration, workers: Workers) -> None:
    while True:
        while configuration.now.instance_id == instance:
            await configuration.replaced.wait()
        wanted, running = configuration.now.instance_id, len(workers.running)
        logger.warning("instanceID %r replaces %r once its %d running workflows have ended", wanted, instance, running)
        while configuration.now.instance_id != instance:
            if not workers.running:
                return
            await anyio.sleep(POLL_SECONDS)
