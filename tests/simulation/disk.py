"""Real SQLite without aiosqlite's thread, so that a run is repeatable. Every commit may meet a fault."""

import asyncio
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
