"""A way to the API server that can go silent, as a load balancer does when it forgets a connection."""

import asyncio
import contextlib
import json
import re
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from yarl import URL

from tests.harness.cluster import Cluster

_REQUEST_LINE = re.compile(rb"([A-Z]+ /\S*) HTTP/1\.1\r\n")


@dataclass
class _Connection:
    request: str = ""
    is_silent: bool = False


class Relay:
    """It has the API server's own certificate, so it can read the requests."""

    def __init__(self, cluster: Cluster, folder: Path) -> None:
        self.kubeconfig = folder / "kubeconfig-relay"
        self.requests: list[str] = []  # Each as "GET /path?query".
        self.silence = ""  # A request that matches still arrives, but its connection never answers again, nor closes.
        self.swallowed = b""
        self._cluster, self._tasks = cluster, set[asyncio.Task[None]]()

    async def __aenter__(self) -> Self:
        state, config = self._cluster.state, json.loads(self._cluster.kubeconfig.read_text())
        serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        serving.load_cert_chain(state / "api.crt", state / "api.key")
        self._trust = ssl.create_default_context(cafile=state / "api.crt")
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0, ssl=serving)
        self.port = self._server.sockets[0].getsockname()[1]
        cluster = config["clusters"][0]["cluster"]
        self._api, cluster["server"] = URL(cluster["server"]), f"https://127.0.0.1:{self.port}"
        self.kubeconfig.write_text(json.dumps(config))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        await self.hang_up()

    async def hang_up(self) -> None:
        """End every connection, the silent ones too."""
        for task in (tasks := list(self._tasks)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._tasks.add(asyncio.create_task(self._serve(reader, writer)))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.ExitStack() as cleanup, contextlib.suppress(OSError):
            cleanup.callback(writer.transport.abort)
            api_reader, api_writer = await asyncio.open_connection(self._api.host, self._api.port, ssl=self._trust)
            cleanup.callback(api_writer.transport.abort)
            connection = _Connection()
            cleanup.callback(asyncio.create_task(self._answer(connection, api_reader, writer)).cancel)
            while data := await reader.read(1 << 18):
                if line := _REQUEST_LINE.match(data):
                    connection.request = line[1].decode()
                    self.requests.append(connection.request)
                api_writer.write(data)

    async def _answer(self, connection: _Connection, api: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError):
            while data := await api.read(1 << 18):
                connection.is_silent |= bool(self.silence and re.search(self.silence, connection.request))
                if connection.is_silent:
                    self.swallowed += data
                else:
                    client.write(data)
        if not connection.is_silent:
            client.close()
