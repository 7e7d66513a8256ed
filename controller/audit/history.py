"""One workflow's events, and the state that they lead to. Replay folds; it decides nothing."""

from collections.abc import Iterator
from dataclasses import dataclass

from controller.audit.errors import NotInLog
from controller.audit.listing import Run, run_of
from controller.model.codec import entries_of
from controller.model.events import Entry
from controller.model.fold import fold
from controller.model.state import State
from store.reading import Reader
from store.records import Record, StreamInfo


@dataclass(frozen=True, slots=True)
class History:
    run: Run
    records: list[Record]

    def entries(self) -> Iterator[Entry]:
        return entries_of(self.records)

    def state(self, at: int | None = None) -> State:
        """As it stood just after event `at`, or after the last."""
        if at is not None and not 1 <= at <= len(self.records):
            raise NotInLog(f"{self.run.full_name} has events 1 to {len(self.records)}, and no event {at}")
        return fold(entries_of(self.records[:at]))


async def history_of(reader: Reader, info: StreamInfo) -> History:
    return History(await run_of(reader, info), await reader.read(info))
