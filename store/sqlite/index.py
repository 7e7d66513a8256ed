"""What is particular to SQLite in reading the index."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import aiosqlite
import msgspec

from tiphys.store.errors import LogCorrupt
from tiphys.store.index.interface import IndexRow
from tiphys.store.index.sql import Dialect, Statement
from tiphys.store.records import Stream, StreamInfo
from tiphys.store.sqlite.connection import FIRST_WITH_INDEX, translate_errors

_Row = tuple[int, str, str, str, str, int, bytes, int, bytes, str | None, str | None, str | None]


class SqliteDialect(Dialect):
    parameter_mark = "?"
    find = "instr"
    stream_columns = "s.key, s.origin, s.namespace, s.name, s.version, s.head, s.closed, CAST(s.summary AS BLOB)"

    def __init__(self, connection: aiosqlite.Connection, path: Path) -> None:
        self._connection = connection
        self._path = path
        self._has_index = False

    def is_among(self, column: str, values: Collection[str] | Collection[int], statement: Statement) -> str:
        return f"{column} IN (SELECT value FROM json_each({statement.bind(json.dumps(list(values)))}))"

    def is_in(self, column: str, query: str) -> str:
        return f"{column} IN ({query})"

    def integer_after(self, column: str, prefix: str) -> str:
        """A cast gives the nearest integer to any text, so it counts only if it reads the same."""
        rest = f"substr({column}, instr({column}, {prefix}) + length({prefix}))"
        is_same = "ltrim(CAST(text AS INTEGER), '0') = ltrim(text, '0') AND text GLOB '[0-9]*'"
        return f"""(
            SELECT CAST(text AS INTEGER) FROM (SELECT substr({rest}, 1, instr({rest}, '"') - 1) AS text) WHERE {is_same}
        )"""

    async def has_index(self) -> bool:
        """A writer may migrate the log while it is being read."""
        if not self._has_index:
            [(schema,)] = await self.fetch("PRAGMA user_version", ())
            self._has_index = schema >= FIRST_WITH_INDEX
        return self._has_index

    async def fetch(self, query: str, values: Sequence[object]) -> Sequence[Any]:
        with translate_errors(self._path):
            return list(await self._connection.execute_fetchall(query, values))

    def rows_from(self, rows: Sequence[Any]) -> list[IndexRow]:
        try:
            typed = msgspec.convert(rows, list[_Row])
        except msgspec.ValidationError as error:  # A damaged page can give a value of any type.
            raise LogCorrupt(f"the log {self._path} is corrupt: {error}") from error
        return [
            IndexRow(
                position,
                StreamInfo(
                    Stream(key, origin, namespace, name), version, head, bool(closed), summary.decode(errors="replace")
                ),
                series,
                labels,
                details,
            )
            for position, key, origin, namespace, name, version, head, closed, summary, series, labels, details in typed
        ]
