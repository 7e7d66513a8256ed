"""Putting rows into SQLite, inside the caller's transaction."""

import sqlite3
from collections.abc import Sequence
from typing import Any

import aiosqlite
import msgspec
from msgspec.structs import astuple

from tiphys.store.ledger import START, Seal, chained
from tiphys.store.records import Head

_ROWS_A_STATEMENT = 1000

_PUT_SEALS = "INSERT INTO ledger (position, kind, key, origin, namespace, name, version, head, hash) VALUES {}"

Row = Sequence[Any]


async def insert(connection: aiosqlite.Connection, statement: str, rows: list[Row]) -> list[Row]:
    """Many rows a statement: `executemany` would contend with the event loop for the GIL at every row."""
    returned: list[Row] = []
    for start in range(0, len(rows), _ROWS_A_STATEMENT):
        chunk = rows[start : start + _ROWS_A_STATEMENT]
        marks = ",".join([f"({','.join('?' * len(chunk[0]))})"] * len(chunk))
        values = [value for row in chunk for value in row]
        returned += await connection.execute_fetchall(statement.format(marks), values)
    return returned


async def enter_in_ledger(connection: aiosqlite.Connection, seals: list[Seal]) -> None:
    if not seals:
        return
    heads = await connection.execute_fetchall("SELECT position, hash FROM ledger_head")
    try:
        head = next((Head(*msgspec.convert(row, tuple[int, bytes])) for row in heads), START)
    except msgspec.ValidationError as error:
        raise sqlite3.DatabaseError(f"the ledger's head is malformed: {error}") from error
    entries = list(chained(head, seals))
    rows: list[Row] = [
        (head.position, seal.kind, *astuple(seal.stream), *astuple(seal.end), head.hash) for seal, head in entries
    ]
    await insert(connection, _PUT_SEALS, rows)
    await connection.execute_fetchall("UPDATE ledger_head SET position = ?, hash = ?", astuple(entries[-1][1]))
