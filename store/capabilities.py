"""What only some logs offer: a local file with its volume (SQLite), or a server that replicas share (PostgreSQL)."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple, Protocol

from tiphys.store.records import Head

if TYPE_CHECKING:
    from tiphys.store.interface import Backend, Writer

MIN_FREE_BYTES = 1 << 20  # With less, a volume counts as full.
MAX_HEADROOM = 1 << 30


class SavedConfig(NamedTuple):
    data: bytes
    version: int = 0  # The ConfigMap's resourceVersion, which orders the writes of several replicas.


class ConfigCopy(Protocol):
    """The controller's last good ConfigMap, kept with the log. Both methods raise `LogUnavailable`."""

    async def load(self) -> SavedConfig | None:
        """None if there has never been one."""

    async def save(self, saved: SavedConfig, newest_known: int) -> None:
        """It does not replace another writer's copy of a version after `newest_known`."""


class DiskSpace(NamedTuple):
    """A log file's volume at one moment, in bytes."""

    total: int
    free: int
    database: int  # With its free pages.
    write_ahead_log: int
    reserve: int

    @property
    def capacity(self) -> int:
        """What the log has of its volume, and what it could still take."""
        return self.database + self.write_ahead_log + self.reserve + self.free


def largest_log_in(space: int) -> int:
    """The rest is for the write-ahead log, the reserve, and what is appended while retention is at work."""
    return space - min(space // 5, MAX_HEADROOM)


class LogFile(Protocol):
    """A log on a local volume, which one controller has to itself and must keep from filling up."""

    path: Path

    def identity(self) -> str:
        """The name under which the controller holds its Lease. Call it only inside `Backend.sole_writer`."""

    def config_copy(self) -> ConfigCopy: ...

    # The volume.

    def disk_space(self) -> DiskSpace: ...

    def is_full(self) -> bool: ...

    def check_writable(self) -> None:
        """Raise `LogError` if a commit would fail now. It blocks, and writes nothing."""

    def keep_reserve(self) -> None:
        """Hold some of the volume back, if there is enough, because removing a stream is itself a write."""

    def release_reserve(self) -> bool:
        """Whether there was a reserve to release."""

    # Compaction.

    def compacted(self) -> AbstractAsyncContextManager[Backend]:
        """A copy to change, which then replaces the log without its free pages. Nobody else may have the log open."""

    async def finish_compacting(self) -> None:
        """Complete a compaction that a crash interrupted, if there is one."""

    # Backups, which are as of one moment even while another process writes.

    async def back_up_to(self, target: Path) -> None: ...

    async def temporary_copy(self) -> IO[bytes]:
        """An open file with no name."""

    # Damage to the whole file. No connection may be open during the first three.

    def has_damaged_header(self) -> bool: ...

    def was_a_log(self) -> bool:
        """Whether a file that cannot be used is a damaged log, and not some other file."""

    def quarantine(self) -> Path:
        """Rename the file, so that a new log can begin, and return its new path."""

    def quarantined_files(self) -> list[Path]: ...

    def delete_quarantined_file(self, file: Path) -> None: ...


class LogIdentity(NamedTuple):
    name: str
    predecessor: str  # That of the SQLite log which it was migrated from, until it has been served itself.


class ShardRow(NamedTuple):
    holder: str  # Empty if it is free.
    era: str | None  # In which it was last served. A new era begins when the log is found to be out of date.
    has_posted: bool  # Whether its latest holder has written to the lock table.


class ShardTable(Protocol):
    """Which replica holds each shard. Appends and writes to the lock table are checked against it."""

    async def ensure(self, count: int) -> None:
        """Create the rows of the first `count` shards, where they are missing."""

    async def shards(self) -> dict[int, ShardRow]: ...

    async def take(self, numbers: Collection[int], holder: str) -> None:
        """Those that are still free."""

    async def free(self, numbers: Collection[int], holder: str) -> None:
        """Those that `holder` still holds."""

    async def begin_era(self, number: int, holder: str, era: str) -> None: ...


class LockRow(NamedTuple):
    key: str
    body: str | None  # None if the request has been withdrawn.
    answer: str
    mark: int


class LockTable(Protocol):
    """The holders of shards post lock requests here, and the leader answers them.

    Marks are in the order of commits, so a reader that goes on from the last one misses nothing. A write under a shard
    that the replica no longer holds raises `Fenced`.
    """

    async def post(self, shard: int, bodies: Mapping[str, str | None], whole: bool) -> None:
        """None withdraws a request, and `whole` withdraws all that are left out. An answer outlasts a new body."""

    async def answer(self, shard: int, answers: Mapping[str, str], seen: int) -> None:
        """Requests that were withdrawn up to the mark `seen` are then forgotten."""

    async def posted_since(self, mark: int) -> list[LockRow]:
        """In the order in which they were first posted."""

    async def answered_since(self, mark: int) -> list[LockRow]: ...


class Coordinator(Protocol):
    """What replicas coordinate through. It uses one writer's connections, and lasts as long as that writer."""

    shard_table: ShardTable
    config_copy: ConfigCopy

    def lock_table(self, holder: str, era: str) -> LockTable: ...

    def fenced_writer(self, shard: int, holder: str) -> Writer:
        """It appends only while `holder` holds the shard, and raises `Fenced` otherwise."""

    async def identity(self) -> LogIdentity: ...

    async def size_on_disk(self) -> int: ...


class MigrationResult(NamedTuple):
    streams: int
    events: int
    ledger_head: Head
    damage: str  # The first that was found, where it is allowed.


class LogServer(Protocol):
    """A log on a database server, which several replicas can share and which may be unreachable for a while."""

    def coordinator(self, writer: Writer) -> Coordinator:
        """`writer` must come from this log's `open_writer`."""

    async def migrate_from(self, source: LogFile, origins: Iterable[str], allow_damage: bool) -> MigrationResult:
        """Copy a log into this empty one. `origins` are the kinds of writer that must not be at work on the source."""
