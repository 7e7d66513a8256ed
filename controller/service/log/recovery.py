"""Starting again, within one process, after a fault of the log that cannot be put right while it is open.

Whatever uses the log may be cancelled at any moment, so this is as safe as a crash and a restart.
"""

import logging
import time
from collections.abc import Awaitable, Callable, Iterator

from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.log.quarantine import quarantine_file, quarantine_stream
from tiphys.store.errors import Fenced, LogCorrupt, LogError, LogFull, NotALog, StaleWriter, StreamRemoved
from tiphys.store.interface import Backend

# More recoveries than this, each soon after the last, show that they do not help.
MAX_IN_A_ROW = 5
IN_A_ROW_SECONDS = 60.0

logger = logging.getLogger(__name__)


async def run_with_recovery(log: Backend, serve: Callable[[], Awaitable[None]]) -> None:
    """`serve` opens the log, and has closed it by the time that it raises."""
    backoff = Backoff()
    in_a_row = 0
    while True:
        began = time.monotonic()
        try:
            return await serve()
        except Exception as failure:
            if time.monotonic() - began > IN_A_ROW_SECONDS:
                backoff = Backoff()
                in_a_row = 0
            in_a_row += 1
            if in_a_row > MAX_IN_A_ROW or not await _recover(log, list(leaf_errors(failure))):
                raise
        await backoff.wait()


def leaf_errors(error: Exception) -> Iterator[Exception]:
    """The errors inside any nested groups."""
    if isinstance(error, ExceptionGroup):
        for inner in error.exceptions:
            yield from leaf_errors(inner)
    else:
        yield error


async def _recover(log: Backend, errors: list[Exception]) -> bool:
    """Whether opening the log again can now succeed."""
    if not all(isinstance(error, LogError) and not isinstance(error, Fenced) for error in errors):
        return False
    damage: Exception | None = next((error for error in errors if isinstance(error, LogCorrupt | NotALog)), None)
    if not damage and log.file and log.file.has_damaged_header():
        damage = LogCorrupt(f"the log {log} is corrupt: its header is damaged")
    if not damage:
        try:
            return all([await _is_recoverable(log, error) for error in errors])
        except LogCorrupt as error:
            damage = error
    if not log.file:
        hint = "check the database with pg_amcheck, or start with an empty one, which adopts the running workflows"
        raise LogCorrupt(f"{damage}; {hint}") from damage
    if is_ours := log.file.was_a_log():
        quarantine_file(log.file, damage)
    return is_ours


async def _is_recoverable(log: Backend, error: Exception) -> bool:
    """A stream whose index is damaged looks as if another writer had been at it."""
    if isinstance(error, StaleWriter):
        async with log.open_reader(patient=True) as reader:
            if info := await reader.stream(error.key):
                [records] = await reader.read_many([info])
                if isinstance(records, LogCorrupt):
                    async with log.open_writer() as writer:
                        await quarantine_stream(writer, info, records)
                    return True
    if is_transient := isinstance(error, LogFull | StreamRemoved):
        logger.warning("%s; the log is opened again", error)
    return is_transient
