"""What one controller does for the database of `persistence` as a whole: its schema, `archiveTTL`, and old nodes."""

import logging
from collections.abc import Awaitable, Callable

import anyio

from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.database.connections import Databases
from tiphys.controller.kube.database.offload import OffloadedNodes
from tiphys.controller.service.isolation.error_boundary import error_boundary
from tiphys.controller.service.runtime import RetryableError, TerminalError

RETRY_SECONDS = 60.0

logger = logging.getLogger(__name__)


async def keep_house(
    databases: Databases, offloaded: OffloadedNodes, config_watcher: ConfigWatcher, namespace: str, instance: str
) -> None:
    """`namespace` is empty for all of them. Reaching the database makes its tables, which Argo Server needs."""

    async def expire() -> None:
        tables = databases.persistence
        if tables and tables.settings.archive and tables.settings.archive_ttl_seconds:
            count = await tables.delete_expired(instance, namespace)
            logger.info("deleted %d archived Workflows that were past archiveTTL", count)

    async def collect() -> None:
        if config_watcher.now.persistence.node_status_off_load:
            await offloaded.collect(namespace)

    async def repeat(what: str, work: Callable[[], Awaitable[None]], seconds: float) -> None:
        while True:
            replaced, pause = config_watcher.replaced, seconds
            with error_boundary(what):
                try:
                    if await databases.reachable_persistence():
                        await work()
                except (ApiError, RetryableError, TerminalError) as error:
                    logger.warning("%s: %s", what, error)
                    pause = min(seconds, RETRY_SECONDS)
            with anyio.move_on_after(pause):
                await replaced.wait()

    environment = config_watcher.environment
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(repeat, "applying archiveTTL", expire, environment.archive_gc_seconds)
        tasks.start_soon(repeat, "deleting old offloaded nodes", collect, environment.offload_gc_seconds)
