"""One caller cannot use up the server."""

import asyncio
import time

import anyio
import pytest

from tests.server.kubernetes import READER, User
from tests.server.tenants import bearer, uid_of
from tiphys.controller.server import limits, middleware
from tiphys.controller.server.errors import TooLarge
from tiphys.controller.server.routes import runs
from tiphys.controller.server.workers import MEMORY_BYTES, Workers


async def test_a_flood_is_refused_and_others_are_answered(served, monkeypatch):
    monkeypatch.setattr(limits, "BURST", 5)
    monkeypatch.setattr(limits, "REQUESTS_PER_SECOND", 0.001)
    served.kubernetes.users["token-of-second"] = User("apple", {"apple": READER})
    answers = [await served.get("/namespaces", who) for who in ["apple"] * 5 + ["apple", "second", "quince"]]
    assert [each.status_code for each in answers] == [200] * 5 + [429, 429, 200]
    assert answers[5].headers["Retry-After"]


async def test_those_who_wait_for_changes_are_counted_and_hold_no_turn(served, monkeypatch):
    monkeypatch.setattr(runs, "WAIT_SECONDS", 3600)
    path = f"/runs/{uid_of('apple', 'nightly')}"
    events = (await served.json(path, "apple"))["events"]
    share = served.app.state.server.shares.of("apple")

    async def wait(count):
        polls = [asyncio.create_task(served.get(f"{path}/changes", "apple", events=events)) for _ in range(count)]
        goal = share._open + count
        while share._open < goal:
            await asyncio.sleep(0.01)
        return polls

    polls = await wait(limits.OPEN_REQUESTS - 1)
    assert (await served.get(path, "apple")).status_code == 200
    polls += await wait(1)
    assert (await served.get(path, "apple")).status_code == 429
    for poll in polls:
        poll.cancel()


async def test_a_large_body_is_refused_unread(served):
    body = b"x" * (middleware.MAX_BODY_BYTES + 1)
    assert (await served.client.post("/api/v1/runs", content=body, headers=bearer("apple"))).status_code == 413


@pytest.mark.parametrize(
    "query",
    [{"selector": "a in (b"}, {"since": "yesterday"}, {"since": "99999-01-01"}, {"phase": "Broken"}, {"limit": "0"}],
)
async def test_a_bad_parameter_is_named(served, query):
    answer = await served.get("/runs", "apple", **query)
    [(name, value)] = query.items()
    assert answer.status_code == 400
    assert name in answer.json()["message"] or value in answer.json()["message"]


async def test_a_worker_that_takes_too_much_or_too_long_costs_only_its_request():
    workers = Workers(limits_memory=True)
    with pytest.raises(TooLarge):
        await workers.run(bytearray, 2 * MEMORY_BYTES)
    with anyio.move_on_after(0.1) as deadline:
        await workers.run(time.sleep, 3600)
    assert deadline.cancelled_caught
    assert await workers.run(len, "ab") == 2


async def test_no_body_is_read_before_the_token_is_accepted(served):
    reader, writer = await asyncio.open_connection(served.client.base_url.host, served.client.base_url.port)
    writer.write(
        b"POST /api/v1/runs/a/what-if HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n"
    )
    status = await reader.readline()
    writer.close()
    assert status.startswith(b"HTTP/1.1 401")


async def test_an_answer_that_is_not_read_counts_as_open_and_is_given_up(served, monkeypatch):
    whole = await served.json("/runs", "apple")
    monkeypatch.setattr(limits, "OPEN_REQUESTS", 1)
    monkeypatch.setattr(middleware, "PIECE_BYTES", 100)
    sent, is_stalled, may_go_on = [], asyncio.Event(), asyncio.Event()

    async def send(message):
        sent.append(message)
        if len(sent) > 1:
            is_stalled.set()
            await may_go_on.wait()
            may_go_on.clear()

    headers = [(b"authorization", b"Bearer token-of-apple")]
    scope = {"type": "http", "method": "GET", "path": "/api/v1/runs", "query_string": b"", "headers": headers}
    answering = asyncio.create_task(served.app(scope, None, send))
    await is_stalled.wait()
    assert (await served.get("/runs", "apple")).status_code == 429
    with monkeypatch.context() as impatient:
        impatient.setattr(middleware, "PIECE_SECONDS", 0)
        may_go_on.set()
        await answering
    assert [len(each["body"]) for each in sent[1:]] == [100, 100]
    assert await served.json("/runs", "apple") == whole
