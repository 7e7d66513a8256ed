"""Small logs to test with."""

import asyncio
import contextlib
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import asyncpg

from tiphys.store import open_log
from tiphys.store.address import Address, PostgresUrl
from tiphys.store.records import Append, Record, Stream
from tiphys.store.sqlite import connection as sqlite_connection
from tiphys.store.sqlite import writer as sqlite_writer

REJECTED = sqlite3.IntegrityError, asyncpg.IntegrityConstraintViolationError


def open_reader(log: Address, patient: bool = False):
    return open_log(log).open_reader(patient)


def open_writer(log: Address):
    return open_log(log).open_writer()


async def last_removal(log: Address, reference: str):
    async with open_reader(log) as reader:
        return await reader.last_removal(reference)


def appending(key: str, *seqs: int, close: bool = False, origin: str = "test") -> Append:
    records = [Record(seq, 1000 + seq, "Counted", 1, f'{{"n":{seq}}}') for seq in seqs]
    return Append(Stream(key, origin, "space", f"name-{key}"), seqs[0] - 1, records, f'"at {seqs[-1]}"', close)


async def write(path: Address, *appends: Append) -> None:
    async with open_writer(path) as writer:
        for append in appends:
            await writer.append(append)


async def contents(path: Address) -> dict[str, list[int]]:
    async with open_reader(path) as reader:
        return {info.stream.key: [record.seq for record in await reader.read(info)] for info in await reader.streams()}


def connect(path: Path) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(path, isolation_level=None))


def _on_server(database: PostgresUrl, act):
    """It blocks, like SQLite's own client, and so needs an event loop of its own."""

    async def run():
        connection = await asyncpg.connect(database.url)
        try:
            return await act(connection)
        finally:
            await connection.close()

    with ThreadPoolExecutor(1) as apart:
        return apart.submit(asyncio.run, run()).result()


def query(log: Address, statement: str, *values) -> list[tuple]:
    if isinstance(log, PostgresUrl):
        numbers = iter(range(1, 100))
        numbered = re.sub(r"\?", lambda _: f"${next(numbers)}", statement)
        return list(map(tuple, _on_server(log, lambda connection: connection.fetch(numbered, *values))))
    with connect(log) as database:
        return database.execute(statement, values).fetchall()


def execute(database: PostgresUrl, script: str) -> None:
    _on_server(database, lambda connection: connection.execute(script))


def tamper(path: Address, script: str) -> None:
    if isinstance(path, PostgresUrl):
        execute(path, f"SET session_replication_role = replica; {script}")  # No trigger fires then.
        return
    with connect(path) as database:
        for (trigger,) in database.execute("SELECT name FROM sqlite_schema WHERE type = 'trigger'").fetchall():
            database.execute(f"DROP TRIGGER {trigger}")
        database.executescript(script)


@contextlib.contextmanager
def schema(number: int):
    """Within it, writers know only the first migrations, as an earlier release did."""
    statement = sqlite_writer._PUT_STREAMS
    if number < sqlite_connection.FIRST_WITH_SIZES:
        rows = f"SELECT {', '.join(f'column{n}' for n in range(1, 9))} FROM (VALUES {{}}) WHERE true"
        statement = re.sub(r",\s+bytes = .*", "", statement.replace(", bytes) VALUES {}", f") {rows}"))
    index_rows = sqlite_writer._index_rows if number >= sqlite_connection.FIRST_WITH_INDEX else lambda _: []
    known = {each: script for each, script in sqlite_connection.migrations().items() if each <= number}
    with (
        mock.patch.object(sqlite_connection, "migrations", return_value=known),
        mock.patch.object(sqlite_writer, "_PUT_STREAMS", statement),
        mock.patch.object(sqlite_writer, "_index_rows", index_rows),
    ):
        yield
