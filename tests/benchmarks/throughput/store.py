"""The artifact repository of a benchmark's namespace: the cluster's S3 server, or a relay that puts it further away."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator

from tests.harness import s3
from tests.harness.api import Api
from tests.harness.daemons import NODE_IP


@contextlib.asynccontextmanager
async def repository(api: Api, namespace: str, round_trip_seconds: float) -> AsyncIterator[None]:
    async with contextlib.AsyncExitStack() as stack:
        port = await stack.enter_async_context(_relay(round_trip_seconds)) if round_trip_seconds else s3.PORT
        keys = {"accesskey": s3.ACCESS_KEY, "secretkey": s3.SECRET_KEY}
        location = {
            "endpoint": f"{NODE_IP}:{port}",
            "insecure": True,
            "bucket": s3.BUCKET,
            "keyFormat": "{{workflow.namespace}}/{{pod.name}}",
            "accessKeySecret": {"name": "s3", "key": "accesskey"},
            "secretKeySecret": {"name": "s3", "key": "secretkey"},
        }
        default = {"workflows.argoproj.io/default-artifact-repository": "s3"}
        metadata = {"name": "artifact-repositories", "annotations": default}
        data = {"s3": json.dumps({"s3": location})}
        await api.ensure({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}, namespace)
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s3"}, "stringData": keys}
        await api.ensure(secret, namespace)
        yield


@contextlib.asynccontextmanager
async def _relay(round_trip_seconds: float) -> AsyncIterator[int]:
    """It delays bytes by half the time in each direction, and a new connection by all of it."""

    async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        on_the_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(256)

        async def deliver() -> None:
            while True:
                due, data = await on_the_way.get()
                await asyncio.sleep(due - time.monotonic())
                if not data:
                    return
                writer.write(data)
                await writer.drain()

        with contextlib.closing(writer), contextlib.suppress(ExceptionGroup):  # Either side may hang up.
            async with asyncio.TaskGroup() as group:
                group.create_task(deliver())
                data = b"?"
                while data:
                    data = await reader.read(1 << 20)
                    await on_the_way.put((time.monotonic() + round_trip_seconds / 2, data))

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await asyncio.sleep(round_trip_seconds)
        from_store, to_store = await asyncio.open_connection(NODE_IP, s3.PORT)
        await asyncio.gather(forward(reader, to_store), forward(from_store, writer))

    with contextlib.closing(await asyncio.start_server(serve, NODE_IP, 0)) as server:
        yield server.sockets[0].getsockname()[1]
