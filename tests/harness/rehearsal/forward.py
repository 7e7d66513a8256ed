"""Serves a Unix socket on a TCP port, so that pods can reach a database that is outside the cluster's network."""

import asyncio
import sys

from tests.harness.machine import copy


async def main(port: str, socket: str) -> None:
    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_unix_connection(socket)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True)

    await (await asyncio.start_server(connect, "0.0.0.0", int(port))).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
