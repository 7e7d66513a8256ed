"""Replaying a stream so that one which is damaged or huge harms only its own workflow."""

import contextlib

from tiphys.controller.model.events.codec import body_of, entries_of
from tiphys.controller.model.events.deltas import Expander
from tiphys.controller.model.events.workflow import WorkflowAdmitted, WorkflowRetried
from tiphys.controller.model.state.fold import fold
from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.isolation.crash_loop import CRASH_LOOP_MESSAGE, MAX_CRASHES, CrashCounter, work_key
from tiphys.controller.service.isolation.memory_budget import MemoryBudget
from tiphys.store.errors import LogCorrupt, LogError, LogUnavailable, StreamRemoved
from tiphys.store.interface import Reader
from tiphys.store.records import Record, StreamInfo

_OPENINGS = (WorkflowAdmitted.KIND, WorkflowRetried.KIND)


class Unreplayable(ValueError):
    """One stream is damaged, too new, or impossible to replay."""


class Damaged(Unreplayable):
    """What the log holds of the stream is not what was written."""


async def replayed(reader: Reader, info: StreamInfo) -> tuple[State, int]:
    """A stream's state, and how many bytes its latest run has logged, with each large value counted in full."""
    try:
        return state_of(await reader.read(info))
    except StreamRemoved as error:
        if info.closed:
            raise
        raise Damaged(f"its log cannot be replayed: {error}") from error  # Nothing removes a stream that is open.
    except (LogUnavailable, Unreplayable):
        raise
    except Exception as error:
        raise _unreplayable(error) from error


def state_of(records: list[Record] | LogError) -> tuple[State, int]:
    """As `replayed`, given what reading the stream came to."""
    try:
        if isinstance(records, LogError):
            raise records
        size = 0
        expander = Expander()
        for record in records:
            body = body_of(record, expander)
            size = 0 if record.kind in _OPENINGS else size + len(body.encode())
        return fold(entries_of(records)), size
    except (LogUnavailable, StreamRemoved):
        raise
    except Exception as error:
        raise _unreplayable(error) from error


def _unreplayable(error: Exception) -> Unreplayable:
    kind = Damaged if isinstance(error, LogCorrupt) else Unreplayable
    return kind(f"its log cannot be replayed: {type(error).__name__}: {error}")


class GuardedReplay:
    """Replays finished workflows for a task that comes back at every start, such as deleting their artifacts.

    It reads one stream at a time, since each may be huge, and none that keeps getting the process killed.
    """

    def __init__(self, log: Reader, memory: MemoryBudget, crashes: CrashCounter) -> None:
        self._log = log
        self._memory = memory
        self._crashes = crashes

    async def state_of(self, uid: str) -> State | None:
        """None if the log lacks it. Raises `Unreplayable`."""
        if not (info := await self._log.stream(uid)):
            return None
        if self._crashes.count(work := work_key(uid, info.version)) >= MAX_CRASHES:
            raise Unreplayable(CRASH_LOOP_MESSAGE)
        async with self._memory.replaying:
            with contextlib.suppress(StreamRemoved), self._crashes.during(work):
                state, logged = await replayed(self._log, info)
                self._memory.discard(4 * logged)
                return state
        return None
