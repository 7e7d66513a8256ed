"""What every kind of log offers to its readers."""

import contextlib
from pathlib import Path
from typing import Protocol

from store.errors import StreamRemoved
from store.ledger import Ledger
from store.records import Hashed, Head, Record, StreamInfo, genesis, verified


class Reader(Protocol):
    path: Path
    can_grow: bool

    async def streams(self) -> list[StreamInfo]:
        """Oldest first, as in every listing here."""

    async def open_streams(self, origin: str) -> list[StreamInfo]: ...

    async def named(self, name: str) -> list[StreamInfo]: ...

    async def stream(self, key: str) -> StreamInfo | None: ...

    async def grown(self, mark: int | None) -> tuple[list[StreamInfo], int]:
        """At least the streams that have new records since the call that gave `mark`, and the next mark."""

    async def hashed(self, key: str, after: int = 0) -> list[Hashed]:
        """The records as they are stored, unchecked."""

    async def ledger(self) -> Ledger | None:
        """None if this kind of log has none."""

    async def faults(self) -> list[str]:
        """What the storage's own checks find."""

    def snapshot(self) -> contextlib.AbstractAsyncContextManager[None]:
        """Within it, every answer is as of one moment."""

    async def read(self, info: StreamInfo, after: Head | None = None) -> list[Record]:
        """The stream as of `info`, checked against its hash chain."""
        start = after or Head(0, genesis(info.stream))
        hashed = await self.hashed(info.stream.key, start.position)
        if not hashed and start.position < info.version and not await self.stream(info.stream.key):
            raise StreamRemoved(f"{info.stream.full_name} was removed from the log while it was being read")
        return verified(info, hashed[: info.version - start.position], start)
