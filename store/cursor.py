"""A durable place in the ledger, for the one reader that must pass on every stream that is closed.

The ledger's positions are in the order of commits, so a reader that goes on from its place misses nothing. What it
cannot pass on yet, it postpones, and moves on.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tiphys.store.ledger import CLOSED
from tiphys.store.records import Head, Stream

Statement = tuple[str, Sequence[object]]

_CLOSING = """
    ledger.position, key, origin, namespace, name, version, head,
    coalesce((
        SELECT CASE kind WHEN 'closed' THEN version END FROM ledger AS earlier
        WHERE earlier.key = ledger.key AND earlier.position < ledger.position ORDER BY earlier.position DESC LIMIT 1
    ), 0)
"""
_BEGIN = "INSERT INTO ledger_cursor (position) SELECT position FROM ledger_head WHERE true ON CONFLICT DO NOTHING"
_NEW = f"FROM ledger WHERE position > (SELECT position FROM ledger_cursor) AND kind = '{CLOSED}' AND origin = $1"
_NEXT = f"SELECT {_CLOSING}, 0, 0, 0 {_NEW} ORDER BY position LIMIT $2"
_DUE = f"""
    SELECT {_CLOSING}, done, failures, due FROM postponed_closings JOIN ledger USING (position)
    WHERE due <= $1 ORDER BY due, ledger.position LIMIT 1
"""
_BACKLOG = f"SELECT (SELECT count(*) {_NEW}) + (SELECT count(*) FROM postponed_closings)"
_ADVANCE = "UPDATE ledger_cursor SET position = $1 WHERE position < $1"
_POSTPONE = """
    INSERT INTO postponed_closings (position, done, failures, due) VALUES ($1, $2, $3, $4)
    ON CONFLICT (position) DO UPDATE SET done = excluded.done, failures = excluded.failures, due = excluded.due
"""
_FORGET = "DELETE FROM postponed_closings WHERE position = $1"


class Closing(NamedTuple):
    """One time that a stream was closed. The last three fields are the reader's, kept while it is postponed."""

    position: int
    stream: Stream
    end: Head
    previous_version: int  # At which the stream was closed the time before, or 0.
    done: int = 0  # How much of it has been passed on.
    failures: int = 0
    due: int = 0


class LedgerCursor(ABC):
    """The same statements serve both databases. Every failure is a `LogError`."""

    async def begin(self) -> None:
        """Place it at the ledger's end, unless it has a place."""
        await self._commit([(_BEGIN, ())])

    async def next_closings(self, origin: str, limit: int) -> list[Closing]:
        """In order. They are given again until it is advanced past them."""
        return list(map(_closing, await self._query(_NEXT, origin, limit)))

    async def first_due(self, now: int) -> Closing | None:
        """Of those that are postponed."""
        return next(map(_closing, await self._query(_DUE, now)), None)

    async def backlog(self, origin: str) -> int:
        """How many closings are ahead of it or postponed."""
        [(count,)] = await self._query(_BACKLOG, origin)
        return int(count)

    async def advance(self, last: Closing, postponed: Iterable[Closing] = ()) -> None:
        """Up to `last`, only `postponed` remain. It never goes back, as a deposed leader might have it do."""
        kept = [(_POSTPONE, (each.position, each.done, each.failures, each.due)) for each in postponed]
        await self._commit([(_ADVANCE, (last.position,)), (_FORGET, (last.position,)), *kept])

    @abstractmethod
    async def _query(self, query: str, *values: object) -> Iterable[Any]: ...

    @abstractmethod
    async def _commit(self, statements: Sequence[Statement]) -> None:
        """In one transaction."""


def _closing(row: Iterable[Any]) -> Closing:
    position, key, origin, namespace, name, version, head, *rest = row
    return Closing(position, Stream(key, origin, namespace, name), Head(version, head), *rest)
