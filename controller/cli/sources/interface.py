"""What the commands that only read may ask, whichever source answers."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:  # Each command imports only what it asks for.
    from tiphys.controller.audit.list_runs import Run
    from tiphys.controller.audit.runs.selection import RunSelection
    from tiphys.controller.audit.runs.statistics import Statistics
    from tiphys.controller.audit.search import EventQuery, FoundEvent
    from tiphys.controller.audit.stream_reader import StreamReader
    from tiphys.controller.audit.verify import VerifyResult, VerifyScope
    from tiphys.store.records import StreamInfo


class Session(Protocol):
    """An open source. Each question means what the function of that name in `audit` does."""

    @property
    def reader(self) -> StreamReader: ...

    async def find_streams(self, reference: str) -> list[StreamInfo]: ...

    def withheld_from(self, run: Run) -> frozenset[str]:
        """What a server blanked in the records that `reader` gave, as `client.messages.Withheld` names it."""
        return frozenset()

    def head_of(self, run: Run) -> bytes:
        """A server tells it only along with the records, and not if it withholds values."""
        return run.info.head

    def pages_of_runs(
        self, selection: RunSelection, with_entries: bool = True, size: int = 0
    ) -> AsyncGenerator[Sequence[Run], None]:
        """Oldest first. Without entries, and with a small `size`, it may need less time and memory."""

    async def newest_runs(self, selection: RunSelection, count: int) -> Sequence[Run]:
        """Oldest first."""

    async def cron_streams(self, selection: RunSelection) -> Sequence[Run]: ...

    async def last_success(self, run: Run) -> Run | None: ...

    async def statistics(self, selection: RunSelection, order: str) -> Statistics:
        """Of the period that the selection's window gives."""

    def search(self, query: EventQuery, follow: bool) -> AsyncIterator[list[FoundEvent]]: ...

    async def verify(self, scope: VerifyScope) -> VerifyResult: ...


class Source(Protocol):
    """It holds no connection itself. Every failure is a `LogError`."""

    is_server: bool

    def open(self, patient: bool = False) -> AbstractAsyncContextManager[Session]:
        """If `patient`, it waits for a server that becomes unavailable."""
