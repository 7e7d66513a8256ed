"""List-then-watch against a scripted server, for the faults that a real one will not produce on demand."""

import asyncio
import contextlib
import json

import anyio
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.client.rest import RESTClientObject

from tiphys.controller.kube.client import backpressure
from tiphys.controller.kube.client import watch as client_watch
from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.fair_limiter import FairLimiter


def item(version):
    return {"metadata": {"resourceVersion": str(version)}}


def page(version, *items, more=""):
    return json.dumps({"metadata": {"resourceVersion": str(version), "continue": more}, "items": [*map(item, items)]})


def change(kind, body):
    return json.dumps({"type": kind, "object": body}) + "\n"


class Notes(list):
    def listing(self):
        self.append("listing")

    async def listed(self):
        self.append("listed")

    async def changed(self, raw, removed):
        self.append(("-" if removed else "+") + json.loads(bytes(raw))["metadata"]["resourceVersion"])

    def failed(self, error):
        self.append(f"failed {error.status}")


@contextlib.asynccontextmanager
async def serving(answer):
    async def nobody():
        return None

    application = web.Application()
    application.router.add_get("/things", answer)
    transport = RESTClientObject(Configuration())
    async with TestServer(application) as server, transport.pool_manager:
        yield Api(f"http://{server.host}:{server.port}", transport, FairLimiter(1), nobody)


@pytest.fixture
def follow(monkeypatch):
    monkeypatch.setattr(client_watch, "WATCH_SECONDS", 0)
    monkeypatch.setattr(client_watch, "_GRACE_SECONDS", 1)

    async def run(*replies, ready=None):
        """What the watcher received, and where each request asked to start. A reply of None is silence."""
        notes, asked, remaining, scope = Notes(), [], list(replies), anyio.CancelScope()

        async def answer(request):
            asked.append(request.query.get("resourceVersion") or request.query.get("continue", "list"))
            if ready and len(asked) == 2:
                notes.append("ready")
                ready.set()
            if not remaining:
                scope.cancel()
            reply = remaining.pop(0) if remaining else ""
            if reply is None:
                await anyio.sleep(2)
            return web.Response(status=reply) if isinstance(reply, int) else web.Response(text=reply)

        async with serving(answer) as api:
            with scope:
                await client_watch.Watch(api, "/things", {}, notes).run(ready)
        return notes, asked

    return run


async def test_pages_then_changes_and_a_bookmark_moves_the_start(follow):
    watch = change("MODIFIED", item(6)) + change("DELETED", item(7)) + change("BOOKMARK", item(9))
    notes, asked = await follow(page(5, 1, more="next"), page(5, 2), watch)
    assert notes == ["listing", "+1", "+2", "listed", "+6", "-7"]
    assert asked == ["list", "next", "5", "9"]


async def test_a_first_list_is_fetched_ahead_and_delivered_only_once_its_watcher_is_ready(follow):
    notes, asked = await follow(page(5, 1, more="a"), page(5, 2, more="b"), page(5, 3), ready=anyio.Event())
    assert notes == ["ready", "listing", "+1", "+2", "+3", "listed"]
    assert asked == ["list", "a", "b", "5"]


async def test_an_expired_version_means_listing_again(follow):
    notes, asked = await follow(page(5), change("ERROR", {"code": 410}), page(8, 7))
    assert notes == ["listing", "listed", "listing", "+7", "listed"]
    assert asked == ["list", "5", "list", "8"]


async def test_errors_silence_and_half_a_line_lose_no_change(follow):
    notes, asked = await follow(page(5), 500, None, change("ADDED", item(6))[:20], change("ADDED", item(6)))
    assert notes == ["listing", "listed", "failed 500", "failed 0", "+6"]
    assert asked == ["list", "5", "5", "5", "5", "6"]


@pytest.mark.parametrize("is_busy", [True, False])
async def test_only_a_busy_watch_waits_for_the_batch_tick_and_it_loses_nothing_meanwhile(is_busy, monkeypatch):
    monkeypatch.setattr(backpressure.Backpressure, "is_busy_anywhere", is_busy)
    received, received_by_the_tick, may_go_on, has_ended = [], [], asyncio.Event(), asyncio.Event()

    responses, chunks_on_tick = [], client_watch._chunks_on_tick
    monkeypatch.setattr(
        client_watch, "_chunks_on_tick", lambda first, *rest: responses.append(first) or chunks_on_tick(first, *rest)
    )

    class Tick:
        async def next(self):
            assert not responses[0].connection.transport.is_reading()
            may_go_on.set()
            await has_ended.wait()
            received_by_the_tick.append(len(received))

    async def answer(request):
        await (response := web.StreamResponse()).prepare(request)
        await response.write(change("ADDED", item(1)).encode())
        if is_busy:
            await may_go_on.wait()
        await response.write_eof((change("ADDED", item(2)) + change("DELETED", item(3))).encode())
        request.transport.close()
        has_ended.set()
        return response

    async with asyncio.timeout(10), serving(answer) as api:
        async for each in client_watch.watch_events(api, "/things", {}, "0", batch_tick=Tick()):
            received.append(json.loads(bytes(each.object)))
    assert received == [item(1), item(2), item(3)]
    assert received_by_the_tick == [1] * is_busy
