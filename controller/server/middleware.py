"""What holds for every request: its bounds, and the headers by which a browser keeps users' text from running."""

from collections.abc import Collection, Iterator

import anyio
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 2 << 20
REQUEST_SECONDS = 25.0
PIECE_BYTES = 128 << 10
PIECE_SECONDS = 60.0

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Bounds:
    """With `hosts`, any other name is refused: a web page can point a name of its own at the loopback address."""

    def __init__(self, app: ASGIApp, hosts: Collection[str] | None, seconds: float | None) -> None:
        self._app = app
        self._hosts = hosts
        self._seconds = seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        deadline = anyio.move_on_after(self._seconds)
        has_begun = False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun = True
                deadline.deadline = anyio.current_time() + PIECE_SECONDS
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            # uvicorn would buffer a whole answer at once, and keep it for as long as nobody reads it.
            for piece in _pieces_of(message):
                await send(piece)
                deadline.deadline = anyio.current_time() + PIECE_SECONDS

        if refusal := self._refusal(Headers(scope=scope)):
            await JSONResponse({"message": refusal[1]}, refusal[0])(scope, receive, send_with_headers)
            return
        with deadline:
            await self._app(scope, receive, send_with_headers)
        if deadline.cancelled_caught and not has_begun:
            late = {"message": f"the answer took longer than {self._seconds:g} s; ask for less"}
            await JSONResponse(late, 503)(scope, receive, send_with_headers)

    def _refusal(self, headers: Headers) -> tuple[int, str] | None:
        if self._hosts is not None and headers.get("host", "").rpartition(":")[0] not in self._hosts:
            return 421, "this server answers only to the loopback address"
        if "transfer-encoding" in headers:
            return 411, "a request's body needs a Content-Length"
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return 413, f"a request's body may have {MAX_BODY_BYTES >> 20} MiB"
        return None


def _pieces_of(message: Message) -> Iterator[Message]:
    if len(body := message.get("body", b"")) <= PIECE_BYTES:
        yield message
        return
    for start in range(0, len(body), PIECE_BYTES):
        end = start + PIECE_BYTES
        yield {**message, "body": body[start:end], "more_body": end < len(body) or message.get("more_body", False)}
