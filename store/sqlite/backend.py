"""The `Backend` of a SQLite log, and the `LogFile` capability that comes with it."""

import contextlib
import sqlite3
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import IO

from tiphys.store.capabilities import ConfigCopy, DiskSpace, LogFile
from tiphys.store.cursor import LedgerCursor
from tiphys.store.errors import IsAnExport, LogUnavailable
from tiphys.store.export import ExportReader
from tiphys.store.index.interface import IndexWriter
from tiphys.store.interface import Backend, Reader, Remover, Writer
from tiphys.store.sqlite import backup, compaction, connection, locks, quarantine, volume
from tiphys.store.sqlite.config_copy import FileConfigCopy
from tiphys.store.sqlite.connection import for_reading, for_writing, translate_errors
from tiphys.store.sqlite.cursor import open_sqlite_cursor
from tiphys.store.sqlite.identity import identity_of
from tiphys.store.sqlite.reader import SqliteReader
from tiphys.store.sqlite.retention import SqliteRemover
from tiphys.store.sqlite.writer import SqliteWriter


class SqliteBackend(Backend):
    def __init__(self, path: Path) -> None:
        self.address = self._path = path
        self.file = SqliteFile(path)

    def canonical_name(self) -> str:
        return str(self._path.resolve())

    @contextlib.asynccontextmanager
    async def open_reader(self, patient: bool = False) -> AsyncIterator[Reader]:
        """The file may be an export."""
        async with contextlib.AsyncExitStack() as stack:
            reader: Reader
            try:
                reader = SqliteReader(await stack.enter_async_context(for_reading(self._path)), self._path)
            except IsAnExport:
                reader = ExportReader(self._path)
            yield reader

    @contextlib.asynccontextmanager
    async def open_writer(self) -> AsyncIterator[Writer]:
        async with for_writing(self._path) as writing:
            yield SqliteWriter(writing, self._path)

    @contextlib.asynccontextmanager
    async def open_index_writer(self) -> AsyncIterator[IndexWriter]:
        async with for_reading(self._path), for_writing(self._path) as writing:  # A writer alone would create the log.
            yield SqliteWriter(writing, self._path)

    @contextlib.asynccontextmanager
    async def open_remover(self, dry_run: bool) -> AsyncIterator[Remover]:
        async with contextlib.AsyncExitStack() as stack:
            reading = await stack.enter_async_context(for_reading(self._path))  # First: a writer would create the log.
            writing = reading if dry_run else await stack.enter_async_context(for_writing(self._path))
            with translate_errors(self._path):
                yield SqliteRemover(self._path, reading, writing)

    def open_cursor(self) -> contextlib.AbstractAsyncContextManager[LedgerCursor]:
        return open_sqlite_cursor(self._path)

    @contextlib.asynccontextmanager
    async def sole_writer(self, origin: str) -> AsyncIterator[None]:
        with locks.sole_writer(self._path, origin):
            yield

    @contextlib.asynccontextmanager
    async def lock_streams(self, keys: Sequence[str]) -> AsyncIterator[None]:
        with locks.lock_streams(self._path, keys):
            yield

    async def has_streams_of(self, origin: str) -> bool:
        async with for_reading(self._path) as reading:
            with translate_errors(self._path):
                return bool(await reading.execute_fetchall("SELECT 1 FROM streams WHERE origin = ? LIMIT 1", (origin,)))


class SqliteFile(LogFile):
    def __init__(self, path: Path) -> None:
        self.path = path

    def identity(self) -> str:
        return identity_of(self.path)

    def config_copy(self) -> ConfigCopy:
        return FileConfigCopy(self.path)

    def disk_space(self) -> DiskSpace:
        with translate_errors(self.path):
            return DiskSpace(
                total=volume.volume_size(self.path),
                free=volume.free_bytes(self.path),
                database=volume.size_of(self.path, ""),
                write_ahead_log=volume.size_of(self.path, "-wal"),
                reserve=volume.size_of(self.path, "-reserve"),
            )

    def is_full(self) -> bool:
        return volume.is_full(self.path)

    def check_writable(self) -> None:
        """In one blocking call, the write lock is held too briefly to delay a commit."""
        with translate_errors(self.path):
            if self.is_full():  # First, since SQLite may only call it an I/O error.
                raise LogUnavailable(f"the disk of the log {self.path} is full")
            uri = f"{self.path.resolve().as_uri()}?mode=rw"
            with contextlib.closing(sqlite3.connect(uri, uri=True, timeout=connection.LOCK_WAIT_SECONDS)) as probe:
                probe.execute("BEGIN IMMEDIATE")

    def keep_reserve(self) -> None:
        volume.keep_reserve(self.path)

    def release_reserve(self) -> bool:
        return volume.release_reserve(self.path)

    @contextlib.asynccontextmanager
    async def compacted(self) -> AsyncIterator[Backend]:
        async with compaction.compacted(self.path) as copy:
            yield SqliteBackend(copy)

    async def finish_compacting(self) -> None:
        await compaction.finish_compacting(self.path)

    async def back_up_to(self, target: Path) -> None:
        await backup.copy_to_file(self.path, target)

    async def temporary_copy(self) -> IO[bytes]:
        return await backup.temporary_copy(self.path)

    def has_damaged_header(self) -> bool:
        return quarantine.has_damaged_header(self.path)

    def was_a_log(self) -> bool:
        return quarantine.was_a_log(self.path)

    def quarantine(self) -> Path:
        return quarantine.move_to_quarantine(self.path)

    def quarantined_files(self) -> list[Path]:
        return quarantine.quarantined_files(self.path)

    def delete_quarantined_file(self, file: Path) -> None:
        quarantine.delete_quarantined_file(file)
