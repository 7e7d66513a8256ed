"""Real SQLite without aiosqlite's thread, so that a run is repeatable. Every commit may meet a fault."""

import asyncio
import contextlib
import sqlite3

import aiosqlite


class Connection(aiosqlite.Connection):
    def __init__(self, world, process, database, **options):
        self._world, self._process = world, process
        self._running, self._iter_chunk_size = True, 64
        self._connection = sqlite3.connect(database, **options)
        process.connections.append(self._connection)

    def __await__(self):
        yield from ()
        return self

    async def _execute(self, function, *arguments):
        self._process.check_alive()
        match arguments:
            case ("PRAGMA synchronous=FULL", *_):  # What a killed process wrote stays written, with or without it.
                arguments = ("PRAGMA synchronous=OFF",)
            case ("COMMIT", *_) if self._process.leads:
                return await self._commit()
        await asyncio.sleep(0)
        self._process.check_alive()
        return function(*arguments)

    async def _commit(self):
        await asyncio.sleep(self._world.chance.uniform(0.001, 0.005))
        self._process.check_alive()
        fault = self._world.faults.meet("commit", "commit")
        if self._world.disk_is_full:
            error = sqlite3.OperationalError("database or disk is full")
            error.sqlite_errorcode = sqlite3.SQLITE_FULL
            raise error
        if fault != "crash before":
            self._connection.execute("COMMIT")
        if fault:
            self._process.kill()
        self._process.check_alive()
        return []

    @property
    def in_transaction(self):
        return self._process.is_alive and self._connection.in_transaction

    async def close(self):
        self._connection.close()

    def __del__(self):
        pass


def settle(log):
    """Put all that the write-ahead log holds into the file, as a crash may leave it out."""
    with contextlib.closing(sqlite3.connect(log)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def flip(log, at, bit=0):
    with log.open("r+b") as file:
        file.seek(at)
        byte = file.read(1)[0]
        file.seek(at)
        file.write(bytes([byte ^ 1 << bit]))


def damage(log, chance):
    """A bit of a row is flipped, or the file is cut short. No connection may be open."""
    with contextlib.suppress(sqlite3.DatabaseError):  # It may be damaged already.
        settle(log)
    data = log.read_bytes()
    # Not in the first page's header, where a flipped bit can make the log pass for that of a newer release.
    places = [at for at in (chance.randrange(100, len(data)) for _ in range(200)) if any(data[at : at + 2])]
    if chance.random() < 0.2 or not places:
        log.write_bytes(data[:-4096])
    else:
        flip(log, places[0], chance.randrange(8))
