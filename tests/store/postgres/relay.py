"""A network between a client and the tests' PostgreSQL, which can lose the server's answers."""

import asyncio
import contextlib

from tiphys.store.address import PostgresUrl


class Relay:
    def __init__(self, port: int) -> None:
        self.fate = "pass"  # Of each answer: `pass`, `swallow`, or `cut` the connection in its place.
        self.database: PostgresUrl
        self._port = port

    async def serve(self, from_client, to_client) -> None:
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        await asyncio.gather(self._pump(from_client, to_server), self._pump(from_server, to_client, answers=True))

    async def _pump(self, source, sink, answers=False) -> None:
        with contextlib.closing(sink), contextlib.suppress(ConnectionError):
            while (data := await source.read(1 << 16)) and not (answers and self.fate == "cut"):
                if not answers or self.fate == "pass":
                    sink.write(data)


@contextlib.asynccontextmanager
async def relayed(postgres, database: PostgresUrl):
    relay = Relay(postgres.port)
    server = await asyncio.start_server(relay.serve, "127.0.0.1", 0)
    port = server.sockets[0].getsockname()[1]
    relay.database = PostgresUrl(database.url.replace(f":{postgres.port}/", f":{port}/"))
    with contextlib.closing(server):
        yield relay
