"""What a route asks FastAPI for: the caller's view of the log, within the caller's share of the server."""

import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

import anyio
import msgspec
from fastapi import Depends, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from tiphys.controller.audit.history import History
from tiphys.controller.audit.runs.indexed_run import IndexedRun, runs_with_keys
from tiphys.controller.server.access.caller import Authenticator, Caller, Right
from tiphys.controller.server.errors import Forbidden, NotFound, Unauthenticated
from tiphys.controller.server.limits import Share, Shares
from tiphys.controller.server.scope.reader import NO_SUCH_RUN, ScopedReader
from tiphys.controller.server.scope.visibility import Boundaries, Visibility
from tiphys.controller.server.workers import Workers
from tiphys.store.interface import Backend, Reader

FORWARDED_TOKEN = "X-Forwarded-Access-Token"  # As oauth2-proxy and OpenShift's oauth-proxy send it.
KEEP_SECONDS = 2.0
PAUSE_SECONDS = 0.25  # Compaction waits for a moment when nobody has the file open, and tries every 0.1 s.
MAX_IDLE_READERS = 4

_Result = TypeVar("_Result")
_bearer = HTTPBearer(auto_error=False, description="A token that Kubernetes accepts.")


class FileReaders:
    """Opening a log's file costs more than most requests do, so a reader serves several, one after another.

    None is kept for long, since the file may be compacted or replaced.
    """

    def __init__(self, log: Backend) -> None:
        self._log = log
        self._idle: list[tuple[Reader, contextlib.AsyncExitStack]] | None = None  # None while none is kept.

    @contextlib.asynccontextmanager
    async def lend(self) -> AsyncIterator[Reader]:
        """After an error it is closed, as it may be in the middle of a query."""
        idle = self._idle
        async with contextlib.AsyncExitStack() as stack:
            if idle:
                reader, closer = idle.pop()
                stack.push_async_exit(closer)
            else:
                closer = await stack.enter_async_context(contextlib.AsyncExitStack())
                reader = await closer.enter_async_context(self._log.open_reader())
            yield reader
            if idle is not None and idle is self._idle and len(idle) < MAX_IDLE_READERS:
                idle.append((reader, closer.pop_all()))

    async def keep(self) -> None:
        """Until it is cancelled."""
        while True:
            idle = self._idle = []
            try:
                await anyio.sleep(KEEP_SECONDS)
            finally:
                self._idle = None
                with anyio.CancelScope(shield=True):
                    for _, closer in idle:
                        await closer.aclose()
            await anyio.sleep(PAUSE_SECONDS)


@dataclass(slots=True)
class Server:
    """What all requests share."""

    file_readers: FileReaders
    authenticator: Authenticator
    workers: Workers
    reader: Reader | None = None  # Of a database server or an export, in place of `file_readers`.
    shares: Shares = field(default_factory=Shares)
    boundaries: Boundaries = field(default_factory=Boundaries)


@dataclass(frozen=True, slots=True)
class Visit:
    """One request of a known caller. It holds no turn, so a route that waits can take one for each look."""

    server: Server
    caller: Caller
    share: Share

    @contextlib.asynccontextmanager
    async def view(self, right: Right) -> AsyncIterator["View"]:
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(self.share.turn())
            reader = self.server.reader or await stack.enter_async_context(self.server.file_readers.lend())
            visibility = Visibility(reader, self.caller, self.server.boundaries)
            yield View(ScopedReader(reader, visibility, right), visibility, self)


@dataclass(frozen=True, slots=True)
class View:
    """The log as the caller may see it."""

    reader: ScopedReader
    visibility: Visibility
    visit: Visit

    async def run(self, uid: str) -> IndexedRun:
        """Raises `NotFound`."""
        for found in await runs_with_keys(self.reader, [uid]) if uid.isprintable() else ():
            return found
        raise NotFound(NO_SUCH_RUN)

    async def history(self, uid: str) -> History:
        run = await self.run(uid)
        return History(run, await self.reader.read(run.info))

    async def require(self, right: Right, namespace: str) -> None:
        """For a namespace that the caller has named. The answer does not depend on what the log holds."""
        if not await self.visit.caller.may(right, namespace):
            verb, _, resource, _ = right.value
            raise Forbidden(f"you may not {verb} {resource} in the namespace {namespace}")

    async def in_worker(self, function: Callable[..., _Result], *arguments: object) -> _Result:
        """For anything that replays a run. See `Workers.run`."""
        async with self.visit.share.worker:
            return await self.visit.server.workers.run(function, *arguments)


async def _visit(
    request: Request, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> AsyncIterator[Visit]:
    server: Server = request.app.state.server
    if not (token := bearer.credentials if bearer else request.headers.get(FORWARDED_TOKEN)):
        raise Unauthenticated("this needs a bearer token")
    caller = await server.authenticator.caller(token, request.client.host if request.client else "")
    share = server.shares.of(caller.name)
    async with share.request():
        yield Visit(server, caller, share)


Visiting = Annotated[Visit, Depends(_visit, scope="request")]  # It counts until its answer has been sent.


async def _getting(visit: Visiting) -> AsyncIterator[View]:
    async with visit.view(Right.GET_WORKFLOWS) as view:
        yield view


async def _listing(visit: Visiting) -> AsyncIterator[View]:
    async with visit.view(Right.LIST_WORKFLOWS) as view:
        yield view


Getting = Annotated[View, Depends(_getting, scope="function")]  # For a route about one run.
Listing = Annotated[View, Depends(_listing, scope="function")]  # For a route about many, which returns no events.


def json_response(value: Any) -> Response:
    """Bytes are taken to be JSON already."""
    return Response(value if isinstance(value, bytes) else msgspec.json.encode(value), media_type="application/json")
