"""Running the application: for a cluster's users, or for one person on their own machine."""

import socket
import ssl
from collections.abc import Callable
from pathlib import Path

import anyio
import uvicorn
from fastapi import FastAPI

from tiphys.controller.kube.client.connect import connect_without_credentials
from tiphys.controller.manager.tls import follow_certificate, self_signed
from tiphys.controller.server.access.caller import Owner
from tiphys.controller.server.access.kubernetes import KubernetesAuthenticator
from tiphys.controller.server.app import new_app
from tiphys.store.interface import Backend

LOOPBACK = "127.0.0.1"
MAX_CONNECTIONS = 2000
_SHUTDOWN_SECONDS = 2


async def serve(log: Backend, listener: socket.socket, tls: bool, certificate: tuple[Path, Path] | None) -> None:
    """Until SIGTERM or SIGINT. `certificate` is its file and its key's."""
    context = (follow_certificate(*certificate) if certificate else self_signed()) if tls else None
    async with connect_without_credentials() as api_with:
        await _run(new_app(log, KubernetesAuthenticator(api_with)), listener, context)


async def serve_locally(log: Backend, listener: socket.socket, key: str, on_start: Callable[[], object]) -> None:
    async with log.open_reader():  # A log that cannot be read is reported at once.
        pass
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(anyio.to_thread.run_sync, on_start)
        await _run(new_app(log, Owner(key), hosts=(LOOPBACK, "localhost")), listener, None)


async def _run(app: FastAPI, listener: socket.socket, context: ssl.SSLContext | None) -> None:
    # No access log, since someone may put a token in an address. Forwarded addresses could be forged.
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        lifespan="on",
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    config.load()
    config.ssl = context
    await uvicorn.Server(config).serve([listener])
