"""Asking what retention has removed."""

from pathlib import Path

from store.connecting import FIRST_WITH_REMOVALS, for_reading, named_errors
from store.records import Stream

_LATEST = """
    SELECT key, origin, namespace, name, time FROM removals JOIN ledger USING (position)
    WHERE ? IN (key, name, namespace || '/' || name) ORDER BY position DESC LIMIT 1
"""


async def last_removal(log: Path, reference: str) -> tuple[Stream, int] | None:
    """The latest stream with this key, name or `namespace/name` to be removed from a database, and when."""
    async with for_reading(log) as connection:
        with named_errors(log):
            [(schema,)] = await connection.execute_fetchall("PRAGMA user_version")
            rows = await connection.execute_fetchall(_LATEST, (reference,)) if schema >= FIRST_WITH_REMOVALS else []
    return next(((Stream(*identity), time) for *identity, time in rows), None)
