"""The part of a `Reader` that it takes to read single streams. A server offers this much too."""

from typing import Protocol

from tiphys.store.records import Record, StreamInfo


class StreamReader(Protocol):
    """Each member means what it does in `Reader`."""

    can_grow: bool

    @property
    def address(self) -> object:
        """For messages."""

    async def stream(self, key: str) -> StreamInfo | None: ...

    async def is_unlocked(self, key: str) -> bool: ...

    async def read(self, info: StreamInfo) -> list[Record]: ...
