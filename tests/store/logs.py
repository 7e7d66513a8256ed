"""Small logs to test with."""

import contextlib
import sqlite3
from pathlib import Path
from unittest import mock

from store import connecting
from store.reading import open_reader
from store.records import Append, Record, Stream
from store.writing import open_writer


def appending(key: str, *seqs: int, close: bool = False, origin: str = "test") -> Append:
    records = [Record(seq, 1000 + seq, "Counted", 1, f'{{"n":{seq}}}') for seq in seqs]
    return Append(Stream(key, origin, "space", f"name-{key}"), seqs[0] - 1, records, f'"at {seqs[-1]}"', close)


async def write(path: Path, *appends: Append) -> None:
    async with open_writer(path) as writer:
        for append in appends:
            await writer.append(append)


async def contents(path: Path) -> dict[str, list[int]]:
    async with open_reader(path) as reader:
        return {info.stream.key: [record.seq for record in await reader.read(info)] for info in await reader.streams()}


def connect(path: Path) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(path, isolation_level=None))


def tamper(path: Path, script: str) -> None:
    with connect(path) as database:
        for (trigger,) in database.execute("SELECT name FROM sqlite_schema WHERE type = 'trigger'").fetchall():
            database.execute(f"DROP TRIGGER {trigger}")
        database.executescript(script)


def schema(number: int):
    """Within it, writers know only the first migrations, as an earlier release did."""
    return mock.patch.object(connecting, "migrations", return_value=connecting.migrations()[:number])
