"""Sharing commits among streams.

Appends that arrive together, or while a commit is under way, wait, and whichever is first in line commits them all.
An idle log so costs one commit of latency, and a busy one spreads each fsync over many streams.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

import anyio
import anyio.lowlevel

from tiphys.store.errors import StaleWriter, StreamRemoved
from tiphys.store.records import Append, StreamInfo


class Fence(NamedTuple):
    shard: int
    holder: str


@dataclass(slots=True)
class PendingAppend:
    append: Append
    fence: Fence | None = None
    settled: bool = False
    head: bytes = b""
    error: Exception | None = None


class GroupCommit:
    def __init__(self, commit: Callable[[list[PendingAppend]], Awaitable[None]]) -> None:
        """`commit` gives each ticket a head or an error. If it raises, that is the error of all."""
        self._commit = commit
        self._waiting: list[PendingAppend] = []
        self._committed: anyio.Event | None = None

    async def settle(self, ticket: PendingAppend) -> None:
        self._waiting.append(ticket)
        with anyio.CancelScope(shield=True):  # Other streams' appends may be riding on this task's commit.
            while not ticket.settled:
                await (self._committed.wait() if self._committed else self._commit_waiting())

    async def _commit_waiting(self) -> None:
        self._committed = committed = anyio.Event()
        await anyio.lowlevel.checkpoint()  # For the tasks that were woken together with this one.
        tickets, self._waiting = self._waiting, []
        try:
            await self._commit(tickets)
        except Exception as error:
            for ticket in tickets:
                ticket.error = error
        for ticket in tickets:
            ticket.settled = True
        self._committed = None
        committed.set()


class Writer(ABC):
    def __init__(self, commits: GroupCommit, fence: Fence | None = None) -> None:
        self._commits, self._fence = commits, fence

    async def append(self, append: Append) -> bytes:
        """Return the stream's new head, once the records are durable."""
        await self._commits.settle(ticket := PendingAppend(append, self._fence))
        if ticket.error:
            raise ticket.error
        return ticket.head

    @abstractmethod
    async def quarantine(self, info: StreamInfo, reason: str) -> None:
        """Keep a damaged stream's events as they are under another key, so that its own is free for a new one."""


def stale(append: Append, version: int) -> StaleWriter:
    name, where = append.stream.full_name, f"it is at event {version}, not {append.expected_version}"
    if version == 0:
        return StreamRemoved(f"{name} has been removed from the log: {where}", append.stream.key)
    return StaleWriter(f"another writer has appended to {name}: {where}", append.stream.key)
