"""The application: its routes, and the answer to each kind of error."""

import contextlib
import logging
from collections.abc import AsyncIterator, Collection

import anyio
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.model.events.codec import UnreadableEvent
from tiphys.controller.server.access.caller import Authenticator, Owner
from tiphys.controller.server.dependencies import FileReaders, Server
from tiphys.controller.server.errors import Refusal
from tiphys.controller.server.middleware import REQUEST_SECONDS, Bounds
from tiphys.controller.server.routes import runs, streams, web
from tiphys.controller.server.scope.reader import NO_SUCH_RUN
from tiphys.controller.server.workers import Workers
from tiphys.controller.version import VERSION
from tiphys.store.errors import LogCorrupt, LogError, StreamRemoved
from tiphys.store.interface import Backend

ROUTERS = runs.router, streams.router, web.router

_DESCRIPTION = (
    "Reads the event log of Tiphys. Kubernetes decides, by your token, what you see. "
    "An error's body is an object with a `message`."
)
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}

logger = logging.getLogger(__name__)


def new_app(log: Backend, authenticator: Authenticator, hosts: Collection[str] | None = None) -> FastAPI:
    """An `Owner` is on their own machine, and is spared the limits on time and memory."""
    is_shared = not isinstance(authenticator, Owner)

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        server = app.state.server = Server(FileReaders(log), authenticator, Workers(limits_memory=is_shared))
        async with contextlib.AsyncExitStack() as stack:
            if log.server or await _is_export(log):
                server.reader = await stack.enter_async_context(log.open_reader(patient=True))
            tasks = await stack.enter_async_context(anyio.create_task_group())
            tasks.start_soon(server.workers.keep_ready, web.WORKER_MODULES)
            if server.reader is None:
                tasks.start_soon(server.file_readers.keep)
            yield
            tasks.cancel_scope.cancel()

    # FastAPI's pages of documentation would load scripts from the internet.
    app = FastAPI(
        title="Tiphys", version=VERSION, description=_DESCRIPTION, lifespan=lifespan, docs_url=None, redoc_url=None
    )
    app.add_middleware(Bounds, hosts=hosts, seconds=REQUEST_SECONDS if is_shared else None)
    for kind in Refusal, NotInLog, ExpressionError, LogError, UnreadableEvent, RequestValidationError, HTTPException:
        app.add_exception_handler(kind, _answer_to)
    app.add_api_route("/healthz", _healthz, include_in_schema=False)
    for router in ROUTERS:
        app.include_router(router)
    return app


async def _is_export(log: Backend) -> bool:
    with contextlib.suppress(LogError):  # Its controller may have yet to create it.
        async with log.open_reader() as reader:
            return not reader.can_grow
    return False


async def _healthz() -> Response:
    return Response("ok\n", media_type="text/plain")


async def _answer_to(_: Request, error: Exception) -> Response:
    status, message = _status_and_message(error)
    return JSONResponse({"message": message.encode(errors="replace").decode()}, status, _HEADERS.get(status))


def _status_and_message(error: Exception) -> tuple[int, str]:
    match error:
        case Refusal():
            return error.status, str(error)
        case NotInLog():
            return 404, str(error)
        case StreamRemoved():
            return 404, NO_SUCH_RUN
        case ExpressionError():
            return 400, str(error)
        case HTTPException():
            return error.status_code, error.detail
        case RequestValidationError():
            first = error.errors()[0]
            return 400, f"{'.'.join(map(str, first['loc'][1:])) or first['loc'][0]}: {first['msg']}"
    # The store's messages name the log, and may name any stream.
    logger.error("%s", error)
    if isinstance(error, LogCorrupt | UnreadableEvent):
        return 500, "the log is damaged there, or is from a newer release; the server's own log says more"
    return 503, "the log cannot be read just now; the server's own log says why"
