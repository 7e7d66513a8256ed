"""What is particular to PostgreSQL in reading the index."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any

from tiphys.store.index.interface import IndexRow
from tiphys.store.index.sql import Dialect, Statement
from tiphys.store.postgres import connection as postgres_connection
from tiphys.store.records import Stream, StreamInfo

# A role that was granted SELECT on the tables of an earlier release gets its answers from the events.
_HAS_INDEX = """
    SELECT has_table_privilege(to_regclass('index_entries'), 'SELECT')
        AND has_table_privilege(to_regclass('index_backlog'), 'SELECT')
"""


class PostgresDialect(Dialect):
    parameter_mark = "$"
    find = "strpos"
    stream_columns = "s.key, s.origin, s.namespace, s.name, s.version, s.head, s.closed, s.summary"

    def __init__(self, query: Callable[..., Awaitable[list[Any]]]) -> None:
        self._query = query
        self._has_index = False

    def is_among(self, column: str, values: Collection[str] | Collection[int], statement: Statement) -> str:
        return f"{column} = ANY ({statement.bind(list(values))})"

    def is_in(self, column: str, query: str) -> str:
        return f"{column} = ANY (ARRAY({query}))"

    def integer_after(self, column: str, prefix: str) -> str:
        rest = f"substr({column}, strpos({column}, {prefix}) + length({prefix}))"
        number = f"""substring({rest} FROM '^([0-9]+)"')::numeric"""
        return f"CASE WHEN {number} <= {(1 << 63) - 1} THEN {number} END"

    async def has_index(self) -> bool:
        """A writer may migrate the log while it is being read."""
        if not self._has_index:
            [(has_index,)] = await self._query(_HAS_INDEX)
            self._has_index = bool(has_index)
        return self._has_index

    async def fetch(self, query: str, values: Sequence[object]) -> Sequence[Any]:
        return await self._query(query, *values, seconds=postgres_connection.WHOLE_LOG_SECONDS)

    def rows_from(self, rows: Sequence[Any]) -> list[IndexRow]:
        return [
            IndexRow(
                position,
                StreamInfo(Stream(key, origin, namespace, name), version, head, closed, summary),
                series,
                labels,
                details,
            )
            for position, key, origin, namespace, name, version, head, closed, summary, series, labels, details in rows
        ]
