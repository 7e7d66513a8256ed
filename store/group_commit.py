"""Sharing commits among streams.

Appends that arrive together, or while a commit is under way, wait, and whichever came first commits them all.
An idle log so costs one commit of latency, and a busy one spreads each fsync over many streams.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

import anyio
import anyio.lowlevel

from tiphys.store.errors import StaleWriter, StreamRemoved
from tiphys.store.interface import Writer
from tiphys.store.records import Append


class Fence(NamedTuple):
    """An append under a fence succeeds only while `holder` holds the shard."""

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
    """Gathers concurrent appends into one commit."""

    def __init__(self, commit: Callable[[list[PendingAppend]], Awaitable[None]]) -> None:
        """`commit` gives each append a head or an error. If it raises, that is the error of all."""
        self._commit = commit
        self._waiting: list[PendingAppend] = []
        self._committed: anyio.Event | None = None

    async def settle(self, pending: PendingAppend) -> None:
        self._waiting.append(pending)
        with anyio.CancelScope(shield=True):  # Other streams' appends may depend on this task's commit.
            while not pending.settled:
                if self._committed:
                    await self._committed.wait()
                else:
                    await self._commit_waiting()

    async def _commit_waiting(self) -> None:
        self._committed = committed = anyio.Event()
        await anyio.lowlevel.checkpoint()  # For the tasks that were woken together with this one.
        group, self._waiting = self._waiting, []
        try:
            await self._commit(group)
        except Exception as error:
            for pending in group:
                pending.error = error
        for pending in group:
            pending.settled = True
        self._committed = None
        committed.set()


class GroupCommitWriter(Writer):
    """What the writers of both databases have in common."""

    def __init__(self, commits: GroupCommit, fence: Fence | None = None) -> None:
        self._commits = commits
        self._fence = fence

    async def append(self, append: Append) -> bytes:
        pending = PendingAppend(append, self._fence)
        await self._commits.settle(pending)
        if pending.error:
            raise pending.error
        return pending.head


def stale_writer_error(append: Append, version: int) -> StaleWriter:
    name = append.stream.full_name
    where = f"it is at event {version}, not {append.expected_version}"
    if version == 0:
        return StreamRemoved(f"{name} has been removed from the log: {where}", append.stream.key)
    return StaleWriter(f"another writer has appended to {name}: {where}", append.stream.key)
