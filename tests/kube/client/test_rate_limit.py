import asyncio
import math
from types import SimpleNamespace

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.fair_limiter import FairLimiter
from tiphys.controller.kube.client.rate_limit import RequestGate


async def test_a_write_that_has_passed_the_gate_is_held_back_if_the_lease_lapses_before_it_is_sent():
    gate, landed = RequestGate(), []

    async def serve(request):
        landed.append((await request.json(), request.content_type))
        return web.Response()

    async def turn_and_pause(method):
        await gate.throttle(method)
        gate.allow_writes(until=0)

    async def no_credentials():
        return None

    (application := web.Application()).router.add_post("/pods", serve)
    async with Server(application) as server, aiohttp.ClientSession() as session:
        transport = SimpleNamespace(pool_manager=session, proxy=None, server_hostname=None)
        host = f"http://127.0.0.1:{server.port}"
        api = Api(host, transport, FairLimiter(1), no_credentials, turn_and_pause, gate)
        write = asyncio.create_task(api.call("POST", "/pods", {"a": 1}))
        await asyncio.wait([write], timeout=0.2)
        assert landed == []
        gate.allow_writes(until=math.inf)
        await write
    assert landed == [({"a": 1}, "application/json")]
