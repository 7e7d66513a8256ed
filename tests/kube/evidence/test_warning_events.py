"""The bounds on Warning Events, against an API server that only plays a script, in virtual time."""

import asyncio
import contextlib
import json
from types import SimpleNamespace

from tests.simulation.clock import run_virtually
from tiphys.controller.engine.core.dedupe import MAX_WARNINGS_PER_POD
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import ObjectIdentity
from tiphys.controller.kube.evidence.warning_events import MAX_MESSAGE_LENGTH, Subscription, WarningWatch

POD = ObjectIdentity("p", "ns", "uid")


def event(message="no", namespace="ns", **involved):
    about = {"kind": "Pod", "uid": "uid", "namespace": "ns"} | involved
    metadata = {"namespace": namespace, "resourceVersion": "5"}
    return {"metadata": metadata, "involvedObject": about, "reason": "FailedMount", "message": message}


class Server:
    def __init__(self, refusal=None):
        self.events, self.requests, self.refusal, self.backpressure = asyncio.Queue(), [], refusal, None

    async def call(self, _, path, query, **__):
        self.requests.append((path, query.get("limit")))
        if self.refusal:
            raise self.refusal
        return b'{"metadata": {"resourceVersion": "1"}}'

    @contextlib.asynccontextmanager
    async def stream(self, *_):
        async def lines():
            while True:
                yield json.dumps({"type": "MODIFIED", "object": await self.events.get()}).encode() + b"\n"

        yield SimpleNamespace(content=SimpleNamespace(iter_any=lines))


def passed_on(script, server=None, claims=()):
    server = server or Server()

    async def run():
        watch, passed = WarningWatch(server), []
        subscription = Subscription("node", "uid", passed.append)
        watch.subscribe(subscription, POD, claims, after_gap=False)
        running = asyncio.create_task(watch.run(""))
        await script(server, watch)
        await asyncio.sleep(10)
        running.cancel()
        await asyncio.wait([running])
        return passed

    return run_virtually(run())


def test_an_hour_of_repeats_is_a_dozen_warnings():
    async def script(server, _):
        for _ in range(3600):
            server.events.put_nowait(event())
            await asyncio.sleep(1)

    assert 8 <= len(passed_on(script)) <= 12


def test_a_flood_of_different_warnings_is_bounded_in_number_and_size():
    async def script(server, _):
        for number in range(1000):
            server.events.put_nowait(event(f"{number} " + "x" * 50_000) | {"reason": f"R{number % 100}"})

    passed = passed_on(script)
    assert len(passed) == MAX_WARNINGS_PER_POD
    assert max(len(each.message) for each in passed) == MAX_MESSAGE_LENGTH + 1


def test_only_events_of_the_pods_own_namespace_about_it_or_its_claims_count():
    async def script(server, _):
        server.events.put_nowait(event("from another namespace", namespace="other"))
        server.events.put_nowait(event("an earlier pod of the name", uid="old"))
        server.events.put_nowait(event("another claim", kind="PersistentVolumeClaim", name="theirs"))
        server.events.put_nowait({"metadata": {}, "message": ["malformed"]})
        server.events.put_nowait(event("its claim", kind="PersistentVolumeClaim", name="data"))
        server.events.put_nowait(event("its own", fieldPath="spec.containers{main}"))

    passed = passed_on(script, claims=["data"])
    assert [(each.message, each.claim, each.container) for each in passed] == [
        ("its claim", "data", ""),
        ("its own", "", "main"),
    ]


def test_a_warning_that_overtakes_its_pod_is_kept_for_it():
    late = []

    async def script(server, watch):
        server.events.put_nowait(event("early", uid="late"))
        await asyncio.sleep(1)
        watch.subscribe(Subscription("node", "late", late.append), ObjectIdentity("q", "ns", "late"), (), False)

    passed_on(script)
    assert [each.message for each in late] == ["early"]


def test_the_whole_cluster_is_never_listed():
    server = Server()
    passed_on(lambda *_: asyncio.sleep(30), server)
    assert server.requests == [("/api/v1/events", "1"), ("/api/v1/namespaces/ns/events", "500")]


def test_without_the_right_it_asks_a_dozen_times_an_hour_and_says_so_once(caplog):
    server = Server(ApiError(403, "events is forbidden"))
    passed_on(lambda *_: asyncio.sleep(3500), server)
    assert len(server.requests) == 12
    assert caplog.text.count("events is forbidden") == 1
