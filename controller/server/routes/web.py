"""The web app: its page and files, which hold nothing of the log and need no token, and the routes of its data."""

import functools
import hashlib
from string import Template

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from tiphys.controller.server.access.caller import Owner
from tiphys.controller.server.dependencies import FORWARDED_TOKEN
from tiphys.controller.server.errors import NotFound
from tiphys.controller.server.routes import one_run, pipelines
from tiphys.controller.web.bundle import script_of, style_of, text_of

# Imported in a worker process before the first request.
WORKER_MODULES = tuple(f"tiphys.controller.server.app_data.{name}" for name in ("report", "grid", "diff", "what_if"))

_VIEWS = ("/", "/runs/{namespace}/{name}", "/pipelines", "/pipelines/{namespace}/{kind}/{name}", "/causes")
_FILES = {
    "app.js": (script_of, "app/main.js", "text/javascript"),
    "app.css": (style_of, "app/page.css", "text/css"),
    "icon.svg": (text_of, "app/icon.svg", "image/svg+xml"),
}

router = APIRouter(routes=[*one_run.router.routes, *pipelines.router.routes])


async def _page(request: Request) -> Response:
    """The same for every view. It tells the script how its user gets in, so that it never asks behind a proxy."""
    has_bearer = request.headers.get("Authorization", "").lower().startswith("bearer ")
    if isinstance(request.app.state.server.authenticator, Owner):
        return HTMLResponse(_page_for("key"))
    return HTMLResponse(_page_for("proxy" if has_bearer or request.headers.get(FORWARDED_TOKEN) else "token"))


for _path in _VIEWS:
    router.add_api_route(_path, _page, include_in_schema=False)


@router.get("/static/{name}", include_in_schema=False)
async def _static_file(name: str, request: Request) -> Response:
    if name not in _FILES:
        raise NotFound("there is no such file")
    content, tag = _file(name)
    headers = {"ETag": tag, "Cache-Control": "no-cache"}
    if tag in request.headers.get("If-None-Match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, media_type=_FILES[name][2], headers=headers)


@functools.cache
def _page_for(access: str) -> str:
    return Template(text_of("app/page.html")).substitute(access=access, run_view=text_of("run/view.html"))


@functools.cache
def _file(name: str) -> tuple[bytes, str]:
    build, path, _ = _FILES[name]
    content = build(path).encode()
    return content, f'"{hashlib.sha256(content).hexdigest()[:32]}"'
