"""Asking what retention has removed."""

from store.address import Log
from store.reading import open_reader
from store.records import Stream


async def last_removal(log: Log, reference: str) -> tuple[Stream, int] | None:
    async with open_reader(log) as reader:
        return await reader.last_removal(reference)
