"""Reading and writing the index."""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct

from tiphys.store.index.query import IndexQuery
from tiphys.store.records import IndexEntry, StreamInfo


class IndexRow(Struct, frozen=True, gc=False):
    """A stream, with what a listing needs of its entry. `series` is None if it has no entry."""

    position: int  # Streams are numbered in the order in which they began.
    info: StreamInfo
    series: str | None = None
    labels: str | None = None
    details: str | None = None

    @property
    def is_pending(self) -> bool:
        """If so, no query has tested its entry."""
        return self.series is None or not self.info.closed


class Backlogged(NamedTuple):
    position: int
    info: StreamInfo
    size: int  # Of its bodies, in bytes.


# An entry's `finished`, its stream's position, and the entry's `layout`, `numbers` and `exceptions`. There are
# too many to check, so from a damaged log they may be of any type.
Measures = tuple[int, int, str, bytes, str]


class IndexReader(Protocol):
    """In an export, and in a log that has not been migrated, every stream is pending."""

    async def page(
        self, query: IndexQuery, after: int | None, limit: int, newest_first: bool = False, only_pending: bool = False
    ) -> list[IndexRow]:
        """The next streams that match or are pending, as of one moment. `after` is the last position of a page."""

    async def rows_of(self, keys: Sequence[str]) -> list[IndexRow]:
        """Of those streams that the log has, in any order."""

    async def rows_at(self, positions: Sequence[int]) -> list[IndexRow]:
        """The same, by position."""

    async def last_started(self, query: IndexQuery, started: int, position: int) -> IndexRow | None:
        """Of the closed streams whose entries match, the last before this one, by start and then by position."""

    def measures(self, query: IndexQuery, since: int, until: int) -> AsyncIterator[Sequence[Measures]]:
        """Of the closed streams whose entries match and finished in this period. Call it within `Reader.snapshot`."""

    async def entry(self, key: str) -> IndexEntry | None: ...

    async def backlog(self, after: int, limit: int) -> list[Backlogged]:
        """Oldest first, from beyond the position `after`. It is empty where there can be no index."""


class IndexWriter(Protocol):
    """For the backlog. The entry of a stream that is being written goes with its `Append`."""

    async def put_entries(self, entries: Sequence[tuple[StreamInfo, IndexEntry]]) -> None:
        """An entry is passed over if its stream has changed or gone since."""

    async def drop_entries(self) -> None:
        """Put every closed stream in the backlog, a few in each commit."""
