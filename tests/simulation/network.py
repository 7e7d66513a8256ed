"""What stands in for aiohttp under the controller's own client: every request passes here, and may meet a fault."""

import asyncio
import contextlib

import aiohttp
import msgspec

from tests.simulation.api_server import Refusal, at_version, selects
from tiphys.controller.kube.client.api import STRATEGIC_PATCH

# The Lease allows five seconds for a write to land.
LATEST_LANDING = 2.0
RETRY_AFTER = 2
_DISCOVERY = {
    "/apis": {"groups": []},
    "/api/v1": {"resources": [{"name": "configmaps", "kind": "ConfigMap", "namespaced": True}]},
}

encode = msgspec.json.encode


class Response:
    connection = None

    def __init__(self, status, body=b"", lines=None):
        self.headers = {"Retry-After": str(RETRY_AFTER)} if status == 429 else {}
        self.status, self.content, self._body, self._lines = status, self, body, lines

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        if self._lines:
            await self._lines.aclose()

    async def read(self):
        return self._body

    def iter_any(self):
        return self._lines or self._whole()

    async def _whole(self):
        yield self._body


class Network:
    proxy = server_hostname = None

    def __init__(self, world, process):
        self.pool_manager, self._world, self._process, self._server = self, world, process, world.server

    async def request(self, method, url, data, headers, **_):
        await self._travel()
        path, query, process = url.path, dict(url.query), self._process
        plural, name, part = _parts(path)
        if process.is_cut_off:
            raise aiohttp.ConnectionTimeoutError("cut off")
        if "watch" in query:
            return Response(200, lines=self._watch(plural, query))
        body = msgspec.json.decode(data) if data else None
        namespace = path.partition("/namespaces/")[2].partition("/")[0]
        if method != "GET" and (delay := self._world.webhooks.get((namespace, plural))):
            await self._travel(delay)
        is_routine = plural == "leases" and process.leads
        is_relist = method == "GET" and not name and process.relists(plural, query)
        moment = "relist" if is_relist else "read" if method == "GET" else "write"
        fault = "" if is_routine else self._world.faults.meet(moment, f"{method} {path}")

        def serve():
            if path in _DISCOVERY:
                return _DISCOVERY[path]
            if part == "log":
                return msgspec.Raw(self._world.kubelet.log_of(name, query["container"]))
            if part:
                return {"status": {"token": "token"}}
            if method in ("POST", "PUT", "PATCH"):
                self._server.admit(plural, body)
            if "dryRun" in query and method != "POST":
                return body
            if method == "POST":
                body["metadata"]["namespace"] = namespace
            found = self._serve(method, plural, name, query, body, headers["Content-Type"], fault == "stale list")
            return {"metadata": found["metadata"]} if "as=PartialObjectMetadata;" in headers["Accept"] else found

        return await self._answer(serve, fault)

    async def _answer(self, serve, fault):
        if fault.endswith("late landing"):
            asyncio.get_running_loop().call_later(self._world.chance.uniform(0, LATEST_LANDING), _respond, serve)
        if fault in ("409", "429", "500"):
            return _refused(Refusal(int(fault), {"409": "Conflict", "429": "TooManyRequests"}.get(fault, "Internal")))
        response = None if fault == "crash before" or fault.endswith("late landing") else _respond(serve)
        if fault.startswith("crash"):
            self._process.kill()
        await self._travel(3.0 if fault == "slow reply" else 0)
        if fault in ("lost reply", "late landing"):
            raise aiohttp.ServerDisconnectedError()
        return _refused(Refusal(500, "Timeout")) if fault == "500 after" else response

    async def _travel(self, longer=0.0):
        self._process.check_alive()
        await asyncio.sleep(self._world.chance.uniform(0.001, 0.01) + longer)
        self._process.check_alive()

    def _serve(self, method, plural, name, query, body, content_type, is_stale):
        server = self._server
        match method:
            case "GET" if name:
                return server.get(plural, name)
            case "GET":
                behind = self._world.chance.randint(1, 12) if is_stale else 0
                return server.list(plural, query, max(server.version - behind, server.compacted, 1))
            case "POST" if "dryRun" in query:
                return server.dry_run(plural, body)
            case "POST":
                return server.create(plural, body)
            case "PUT":
                return server.replace(plural, name, body)
            case "PATCH":
                return server.patch(plural, name, body, content_type == STRATEGIC_PATCH)
        return server.delete(plural, name, body)

    async def _watch(self, plural, query):
        server, loop, changed = self._server, asyncio.get_running_loop(), asyncio.Event()
        version, ends = int(query["resourceVersion"] or 0), loop.time() + int(query["timeoutSeconds"])

        def wake(kind=plural, *_):
            if kind == plural:
                changed.set()

        with contextlib.ExitStack() as stack:
            server.observers.append(wake)
            stack.callback(server.observers.remove, wake)
            stack.callback(loop.call_at(ends, wake).cancel)
            if not version:
                version = server.version
                for found in server.list(plural, query)["items"]:
                    yield _line("ADDED", found)
            while loop.time() < ends - 1e-6:
                if version < server.compacted:
                    yield _line("ERROR", Refusal(410, "Expired").status)
                changed.clear()
                for version, before, after in server.since(plural, version):  # noqa: B020
                    for line in await self._deliver(plural, query, version, before, after):
                        yield line
                await changed.wait()

    async def _deliver(self, plural, query, version, before, after):
        was, remains = selects(query, before), selects(query, after)
        if not (was or remains):
            return []
        line = (
            _line("MODIFIED" if was else "ADDED", after) if remains else _line("DELETED", at_version(before, version))
        )
        fault = self._world.faults.meet("event", f"watch {plural}")
        lag = (
            max(self._world.workflows_lag_until - asyncio.get_running_loop().time(), 0) if plural == "workflows" else 0
        )
        await self._travel(self._world.chance.uniform(1, 8) if fault == "late event" else lag)
        if fault == "410":
            self._server.compacted = self._server.version
        if fault in ("410", "broken watch") or self._process.is_cut_off:
            raise aiohttp.ClientPayloadError("the watch broke")
        return {"duplicate event": [line, line], "skipped event": []}.get(fault, [line])


def _parts(path):
    segments = path.split("/")[3 if path.startswith("/api/") else 4 :]
    return [*(segments[2:] if len(segments) > 2 else segments), "", "", ""][:3]


def _line(kind, found):
    return encode({"type": kind, "object": found}) + b"\n"


def _respond(serve):
    try:
        return Response(200, encode(serve()))
    except Refusal as refusal:
        return _refused(refusal)


def _refused(refusal):
    return Response(refusal.status["code"], encode(refusal.status))
