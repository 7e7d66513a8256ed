"""Replay: one stream's events, and the state that they lead to. No rule runs."""

import gc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.list_runs import Run, run_of
from tiphys.controller.audit.stream_reader import StreamReader
from tiphys.controller.model.events.codec import entries_of
from tiphys.controller.model.events.recorded import NodesWiped
from tiphys.controller.model.events.workflow import Entry, WorkflowRetried
from tiphys.controller.model.state.cron import CronState, fold_cron
from tiphys.controller.model.state.fold import fold
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.times import precise
from tiphys.store.errors import LogCorrupt
from tiphys.store.records import Record, StreamInfo

_RETRY_KINDS = (WorkflowRetried.KIND, NodesWiped.KIND)
_State = TypeVar("_State")


@dataclass(frozen=True, slots=True)
class History:
    """All the records of one stream, as they were read. Each call decodes them anew."""

    run: Run
    records: list[Record]

    def entries(self) -> Iterator[Entry]:
        return entries_of(self.records)

    def state(self, at: int | None = None) -> State:
        """As it stood just after event `at`, or after the last."""
        return self._replay(fold, at)

    def cron_state(self, at: int | None = None) -> CronState:
        return self._replay(fold_cron, at)

    def _replay(self, fold_function: Callable[[Iterator[Entry]], _State], at: int | None) -> _State:
        if at is not None and not 1 <= at <= len(self.records):
            raise NotInLog(f"{self.run.full_name} has events 1 to {len(self.records)}, and no event {at}")
        # Replay leaves no garbage. A context manager would allocate on exit, and so start a collection of the state.
        gc.disable()
        try:
            return fold_function(entries_of(self.records[:at]))
        except (LookupError, AssertionError) as error:  # A valid hash chain does not make events consistent.
            raise LogCorrupt(f"the events of {self.run.full_name} do not fit together: {error!r}") from error
        finally:
            gc.enable()

    def seq_at(self, time: int) -> int:
        """The last event before the first that is later. A clock can go back, so the times need not be in order."""
        seq = next((record.seq - 1 for record in self.records if record.time > time), len(self.records))
        if not seq:
            raise NotInLog(f"{self.run.full_name} has no event before {precise(self.records[0].time)}")
        return seq

    def retries(self) -> list[int]:
        """The events at which a manual retry wiped nodes from the status."""
        return [record.seq for record in self.records if record.kind in _RETRY_KINDS]


async def history_of(reader: StreamReader, info: StreamInfo) -> History:
    return History(await run_of(reader, info), await reader.read(info))
