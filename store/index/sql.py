"""The queries of the index, which are the same in both databases but for a few expressions."""

from collections.abc import AsyncIterator, Collection, Sequence
from typing import Any, Protocol

import msgspec

from tiphys.store.index.interface import Backlogged, IndexReader, IndexRow, Measures
from tiphys.store.index.query import IndexQuery, LabelRequirement
from tiphys.store.records import IndexEntry, StreamInfo

ENTRY_COLUMNS = "series, labels, status, started, finished, details, layout, numbers, exceptions"
# What an entry adds to a stream's size, with the indexes on it. It is an estimate, for retention.
ENTRY_BYTES = 700
MEASURES_PER_PAGE = 10_000

_VISIBLE = "s.origin NOT IN ('damaged', 'removed')"
_NO_ENTRY = "NULL, NULL, NULL"


class Dialect(Protocol):
    """What differs between the databases."""

    parameter_mark: str  # Before a parameter's number.
    find: str  # The function that gives the place of one text in another, or 0.
    stream_columns: str  # Those of a `StreamInfo`, from `streams AS s`.

    def is_among(self, column: str, values: Collection[str] | Collection[int], statement: "Statement") -> str:
        """For any number of values."""

    def is_in(self, column: str, query: str) -> str:
        """Such that the query runs first, and each of its values is then looked up."""

    def integer_after(self, column: str, prefix: str) -> str:
        """The 64-bit number between `prefix`, which the column contains, and the next quote. NULL if it is none."""

    async def has_index(self) -> bool: ...

    async def fetch(self, query: str, values: Sequence[object]) -> Sequence[Any]: ...

    def rows_from(self, rows: Sequence[Any]) -> list[IndexRow]:
        """Each has a position, `stream_columns`, and the series, labels and details of an entry."""


class Statement:
    """The parameters of one query, as it is put together. No text of a user's is ever a part of the query itself."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._values: list[object] = []

    def bind(self, value: object) -> str:
        self._values.append(value)
        return f"{self._dialect.parameter_mark}{len(self._values)}"

    async def fetch(self, query: str) -> Sequence[Any]:
        return await self._dialect.fetch(query, self._values)

    def is_among(self, column: str, values: Collection[str] | Collection[int]) -> str:
        if len(values) == 1:  # An index then gives its rows in order.
            return f"{column} = {self.bind(next(iter(values)))}"
        return self._dialect.is_among(column, values, self)

    def covered(self, table: str, query: IndexQuery) -> str:
        """As `IndexQuery.covers`."""
        tests = ["true"]
        if query.namespaces is not None:
            tests.append(self.is_among(f"{table}.namespace", query.namespaces))
        if query.origin is not None:
            tests.append(f"{table}.origin = {self.bind(query.origin)}")
        if query.except_origin is not None:
            tests.append(f"{table}.origin <> {self.bind(query.except_origin)}")
        return " AND ".join(tests)

    def matches(self, query: IndexQuery) -> str:
        """For `index_entries AS e`."""
        tests = ["e.closed", self.covered("e", query), *map(self._holds, query.labels)]
        if query.series is not None:
            tests.append(self.is_among("e.series", query.series))
        if query.statuses is not None:
            tests.append(self.is_among("e.status", query.statuses))
        if query.finished_since is not None:
            tests.append(f"(e.finished >= {self.bind(query.finished_since)} OR e.finished IS NULL)")
        if query.started_until is not None:
            tests.append(f"(e.started <= {self.bind(query.started_until)} OR e.started IS NULL)")
        return " AND ".join(tests)

    def _holds(self, requirement: LabelRequirement) -> str:
        """The labels are JSON with no quote in any key, so `"key":"` can only be the start of that label."""
        key = f"{_json(requirement.key)}:"
        operator = requirement.operator
        if operator in ("in", "notin"):
            is_there = " OR ".join(self._has(key + _json(value)) for value in requirement.values) or "false"
        else:
            is_there = self._has(f'{key}"')
        if operator in ("<", ">"):
            number = self._dialect.integer_after("e.labels", self.bind(f'{key}"'))
            bound = self.bind(int(requirement.values[0]))
            return f"CASE WHEN {is_there} THEN {number} {operator} CAST({bound} AS BIGINT) ELSE false END"
        return f"NOT ({is_there})" if operator in ("notin", "!") else f"({is_there})"

    def _has(self, text: str) -> str:
        return f"{self._dialect.find}(e.labels, {self.bind(text)}) > 0"


def _json(text: str) -> str:
    return msgspec.json.encode(text).decode()


class SqlIndexReader(IndexReader):
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect

    async def page(
        self, query: IndexQuery, after: int | None, limit: int, newest_first: bool = False, only_pending: bool = False
    ) -> list[IndexRow]:
        statement = Statement(self._dialect)
        beyond = "IS NOT NULL" if after is None else f"{'<' if newest_first else '>'} {statement.bind(after)}"
        first = f"ORDER BY 1 {'DESC' if newest_first else 'ASC'} LIMIT {limit:d}"
        covered = statement.covered("s", query)
        sources = {"s.id": f"streams s WHERE {_VISIBLE} AND {covered}"}
        if await self._dialect.has_index():
            is_open = self._dialect.is_in("s.id", "SELECT id FROM streams WHERE NOT closed")
            sources = {
                "s.id": f"streams s WHERE {is_open} AND {covered}",
                "b.stream": f"index_backlog b WHERE (SELECT {covered} FROM streams s WHERE s.id = b.stream)",
            }
            if not only_pending:
                sources["e.stream"] = f"index_entries e WHERE {statement.matches(query)}"
        positions = " UNION ALL ".join(
            f"SELECT * FROM (SELECT {position} FROM {source} AND {position} {beyond} {first}) AS part"
            for position, source in sources.items()
        )
        return await self._rows(statement, f"{self._dialect.is_in('s.id', f'{positions} {first}')} {first}")

    async def rows_of(self, keys: Sequence[str]) -> list[IndexRow]:
        return await self._rows_by("s.key", keys)

    async def rows_at(self, positions: Sequence[int]) -> list[IndexRow]:
        return await self._rows_by("s.id", positions)

    async def _rows_by(self, column: str, values: Sequence[str] | Sequence[int]) -> list[IndexRow]:
        statement = Statement(self._dialect)
        return await self._rows(statement, f"{statement.is_among(column, values)} AND {_VISIBLE}")

    async def last_started(self, query: IndexQuery, started: int, position: int) -> IndexRow | None:
        if not await self._dialect.has_index():
            return None
        statement = Statement(self._dialect)
        last = f"""
            SELECT e.stream FROM index_entries e WHERE {statement.matches(query)}
                AND (e.started, e.stream) < ({statement.bind(started)}, {statement.bind(position)})
            ORDER BY e.started DESC, e.stream DESC LIMIT 1
        """
        return next(iter(await self._rows(statement, f"s.id = ({last})")), None)

    async def measures(self, query: IndexQuery, since: int, until: int) -> AsyncIterator[Sequence[Measures]]:
        after = since, -1
        has_more = await self._dialect.has_index()
        while has_more:
            statement = Statement(self._dialect)
            text = f"""
                SELECT e.finished, e.stream, e.layout, e.numbers, e.exceptions FROM index_entries e
                WHERE (e.finished, e.stream) > ({statement.bind(after[0])}, {statement.bind(after[1])})
                    AND e.finished <= {statement.bind(until)} AND {statement.matches(query)}
                ORDER BY e.finished, e.stream LIMIT {MEASURES_PER_PAGE}
            """
            page = await statement.fetch(text)
            if has_more := len(page) == MEASURES_PER_PAGE:
                after = page[-1][0], page[-1][1]
            yield page

    async def entry(self, key: str) -> IndexEntry | None:
        if not await self._dialect.has_index():
            return None
        statement = Statement(self._dialect)
        stream = f"SELECT id FROM streams WHERE key = {statement.bind(key)}"
        rows = await statement.fetch(f"SELECT {ENTRY_COLUMNS} FROM index_entries WHERE stream = ({stream})")
        return next((IndexEntry(*row) for row in rows), None)

    async def backlog(self, after: int, limit: int) -> list[Backlogged]:
        if not await self._dialect.has_index():
            return []
        statement = Statement(self._dialect)
        positions = (
            f"SELECT stream FROM index_backlog WHERE stream > {statement.bind(after)} ORDER BY 1 LIMIT {limit:d}"
        )
        rows = await statement.fetch(f"""
            SELECT s.id, {self._dialect.stream_columns}, {_NO_ENTRY}, s.bytes
            FROM streams s WHERE {self._dialect.is_in("s.id", positions)} ORDER BY 1
        """)
        found = self._dialect.rows_from([row[:-1] for row in rows])
        return [Backlogged(each.position, each.info, row[-1]) for each, row in zip(found, rows, strict=True)]

    async def _rows(self, statement: Statement, where: str) -> list[IndexRow]:
        source = f"{_NO_ENTRY} FROM streams s"
        if await self._dialect.has_index():
            source = "e.series, e.labels, e.details FROM streams s LEFT JOIN index_entries e ON e.stream = s.id"
        rows = await statement.fetch(f"SELECT s.id, {self._dialect.stream_columns}, {source} WHERE {where}")
        return self._dialect.rows_from(rows)


def entry_row(info: StreamInfo, entry: IndexEntry) -> tuple[object, ...]:
    """Which stream the entry is of, as of when, and then `ENTRY_COLUMNS`."""
    return info.stream.key, info.head, info.closed, *msgspec.structs.astuple(entry)
