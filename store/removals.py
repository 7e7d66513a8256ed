"""Asking what retention has removed."""

from tiphys.store.address import Log
from tiphys.store.records import Stream
from tiphys.store.sqlite.reader import open_reader


async def last_removal(log: Log, reference: str) -> tuple[Stream, int] | None:
    async with open_reader(log) as reader:
        return await reader.last_removal(reference)
