"""A daemon's `readinessProbe`, which says when the next steps may start."""

import contextlib
import http.client
import ssl
from collections.abc import Awaitable, Callable
from typing import Any

import anyio
import anyio.to_thread
from msgspec import field

from tiphys.controller.local.steps.pod_fields import cannot_honour
from tiphys.controller.model.spec.artifacts import Header
from tiphys.controller.model.spec.base import SpecPart
from tiphys.controller.model.spec.workflow import parse
from tiphys.controller.service.runtime import TerminalError

LOCALHOST = "127.0.0.1"

_PERIOD_SECONDS = 0.1  # Not the probe's own, which is chosen to spare a cluster.


class _Address(SpecPart, frozen=True):
    port: int
    host: str = ""
    path: str = "/"
    scheme: str = "HTTP"
    http_headers: tuple[Header, ...] = ()


class _Exec(SpecPart, frozen=True):
    command: list[str]


class Probe(SpecPart, frozen=True):
    """The fields of a Kubernetes probe that a local run honours."""

    run: _Exec | None = field(default=None, name="exec")
    tcp_socket: _Address | None = None
    http_get: _Address | None = None
    initial_delay_seconds: int = 0
    timeout_seconds: int = 1
    success_threshold: int = 1


def probe_of(container: dict[str, Any]) -> Probe | None:
    if not (written := parse(container.get("readinessProbe") or {}, dict[str, Any])):
        return None
    ports = parse(container.get("ports") or [], list[dict[str, Any]])
    for kind in ("tcpSocket", "httpGet"):
        if isinstance(address := written.get(kind), dict) and isinstance(name := address.get("port"), str):
            number = next((port.get("containerPort") for port in ports if port.get("name") == name), name)
            written[kind] = address | {"port": int(str(number)) if str(number).isdecimal() else number}
    probe = parse(written, Probe)
    where = probe.tcp_socket or probe.http_get
    if where and not 0 < where.port < 1 << 16:
        raise TerminalError(f"readinessProbe: {where.port} is not a port")
    if not (where or (probe.run and probe.run.command)):
        raise cannot_honour("a readinessProbe without exec, tcpSocket or httpGet")
    return probe


async def until_ready(probe: Probe, exit_code_of: Callable[[list[str]], Awaitable[int]]) -> None:
    await anyio.sleep(probe.initial_delay_seconds)
    passes = 0
    while True:
        passed = False
        with anyio.move_on_after(probe.timeout_seconds or 1), contextlib.suppress(OSError, ValueError):
            if probe.run:
                passed = await exit_code_of(probe.run.command) == 0
            else:
                passed = await _answers(probe)
        passes = passes + 1 if passed else 0
        if passes >= max(probe.success_threshold, 1):
            return
        await anyio.sleep(_PERIOD_SECONDS)


async def _answers(probe: Probe) -> bool:
    if address := probe.tcp_socket:
        async with await anyio.connect_tcp(address.host or LOCALHOST, address.port):
            return True
    assert probe.http_get
    return await anyio.to_thread.run_sync(_get, probe.http_get, probe.timeout_seconds or 1, abandon_on_cancel=True)


def _get(address: _Address, seconds: int) -> bool:
    host = address.host or LOCALHOST
    connection = http.client.HTTPConnection(host, address.port, seconds)
    if address.scheme == "HTTPS":
        unchecked = ssl.create_default_context()  # The kubelet does not check certificates either.
        unchecked.check_hostname = False
        unchecked.verify_mode = ssl.CERT_NONE
        connection = http.client.HTTPSConnection(host, address.port, timeout=seconds, context=unchecked)
    with contextlib.closing(connection), contextlib.suppress(http.client.HTTPException):
        headers = {each.name: each.value for each in address.http_headers}
        connection.request("GET", f"/{address.path.removeprefix('/')}", headers=headers)
        return 200 <= connection.getresponse().status < 400
    return False
