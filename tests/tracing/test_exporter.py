"""Following the ledger of a real log, with a collector that fails in each way."""

import contextlib
import itertools
from collections import Counter
from dataclasses import replace

import anyio
import pytest

from tests.audit.logs import append, record, retried, story, timed
from tests.recorder import argo
from tests.store.logs import open_reader, tamper
from tiphys.controller.kube.config.tracing import tracing_in
from tiphys.controller.model.names import CONTROLLER_ORIGIN, RECORDER_ORIGIN
from tiphys.controller.model.trace_ids import trace_id
from tiphys.controller.service import offload
from tiphys.controller.service.isolation.crash_loop import MAX_CRASHES, CrashCounter
from tiphys.controller.service.isolation.memory_budget import MemoryBudget
from tiphys.controller.tracing import exporter, metrics
from tiphys.controller.tracing.exporter import TraceExporter
from tiphys.controller.tracing.otlp import OtlpClient
from tiphys.store import open_log
from tiphys.store.address import PostgresUrl
from tiphys.store.errors import LogUnavailable
from tiphys.store.interface import Reader
from tiphys.store.postgres.cursor import open_postgres_cursor
from tiphys.store.sqlite.cursor import open_sqlite_cursor


class Rig:
    """Each `catch_up` is a new process, which has only what the log holds."""

    def __init__(self, log, receiver):
        self.log, self.receiver = log, receiver
        self.origin = CONTROLLER_ORIGIN
        self.memory, self.crashes = MemoryBudget(), CrashCounter()
        self.tracing = replace(tracing_in(receiver.variables), delay_seconds=0.01)
        receiver.down_status = 401  # The SDK would spend its whole timeout on retrying a 503.

    def cursor(self):
        return (open_postgres_cursor if isinstance(self.log, PostgresUrl) else open_sqlite_cursor)(self.log)

    @contextlib.asynccontextmanager
    async def exporter(self):
        async with self.cursor() as cursor, open_reader(self.log) as reader:
            await cursor.begin()
            with contextlib.closing(OtlpClient(self.tracing)) as client:
                yield TraceExporter(self.tracing, client, self.origin, reader, cursor, self.memory, self.crashes)

    async def catch_up(self, most=20):
        async with self.exporter() as each:
            for _ in range(most):
                if not await each.export_some():
                    return

    async def ends(self, *names):
        await record(self.log, *(story(f"uid-{name}", name) for name in names), origin=CONTROLLER_ORIGIN)

    async def backlog(self):
        async with self.cursor() as cursor:
            return await cursor.backlog(self.origin)

    @property
    def received(self):
        assert max(Counter(span.id for span in self.receiver.spans).values(), default=1) == 1
        return sorted(span.attributes["name"] for span in self.receiver.named("workflow"))


@pytest.fixture
async def rig(any_log, receiver):
    metrics.traces.reset()
    rig = Rig(any_log, receiver)
    await rig.ends("before")
    await rig.catch_up()
    return rig


@pytest.fixture
def hours_pass(monkeypatch):
    def start():
        monkeypatch.setattr(exporter, "wall_clock", itertools.count(exporter.wall_clock() + 10**7, 10**7).__next__)

    return start


def outcomes():
    return {outcome: cells[0] for (outcome,), cells in metrics.traces.series.items() if cells[0]}


async def test_each_run_that_ends_from_then_on_is_sent_once_and_runs_share_a_request(rig):
    await rig.ends("a", "b")
    await record(rig.log, story("uid-local", "local"), origin="local")
    await append(rig.log, timed(story("uid-open", "open")[:3]))
    assert await rig.backlog() == 2
    await rig.catch_up()
    await rig.catch_up()
    assert (rig.received, len(rig.receiver.sizes), outcomes()) == (["a", "b"], 1, {"sent": 2})
    assert await rig.backlog() == 0


@pytest.mark.parametrize("is_sent_between", [True, False])
async def test_a_manual_retry_sends_only_itself(rig, is_sent_between):
    entries = timed(retried("uid"))
    await append(rig.log, entries[:5])
    if is_sent_between:
        await rig.catch_up()
    await append(rig.log, entries, after=5)
    await rig.catch_up()
    assert rig.received == ["job", "job"]
    first, second = rig.receiver.named("workflow")
    assert (second.trace_id, second.links) == (first.trace_id, [first.id])


async def test_no_outage_is_too_long(rig, hours_pass, monkeypatch):
    monkeypatch.setattr(exporter, "MAX_REJECTIONS", 2)
    hours_pass()
    rig.receiver.is_down = True
    await rig.ends("a", "b")
    await rig.catch_up(most=6)
    await rig.ends("c", "d")
    await rig.catch_up(most=6)
    assert (rig.received, await rig.backlog()) == ([], 4)
    rig.receiver.is_down = False
    await rig.catch_up()
    assert (rig.received, await rig.backlog()) == (["a", "b", "c", "d"], 0)


async def test_a_rejected_run_holds_up_no_other_and_is_given_up_in_the_end(rig, hours_pass):
    rig.receiver.rejects = lambda span: span.attributes.get("name") == "bad"
    await rig.ends("a", "bad", "c")
    await rig.catch_up()
    assert (rig.received, await rig.backlog()) == (["a", "c"], 1)
    hours_pass()
    await rig.catch_up(most=100)
    assert (outcomes(), await rig.backlog()) == ({"sent": 2, "rejected": 1}, 0)


async def test_a_run_goes_in_batches_and_on_from_the_one_that_failed(rig, hours_pass):
    rig.tracing = replace(rig.tracing, batch_size=2)
    rig.receiver.rejects = lambda span: span.name == "workflow"
    await rig.ends("a")
    await rig.catch_up()
    assert rig.receiver.spans
    assert rig.received == []
    rig.receiver.rejects = lambda span: False
    hours_pass()
    await rig.catch_up()
    assert (rig.received, max(rig.receiver.sizes), outcomes()) == (["a"], 2, {"sent": 1})
    assert {span.parent for span in rig.receiver.spans} <= {"", *(span.id for span in rig.receiver.spans)}


@pytest.mark.parametrize("large_count", [0, 1000], ids=["large", "small"])
async def test_a_run_that_is_damaged_or_removed_is_counted_and_passed_over(rig, monkeypatch, large_count):
    for module in exporter, offload:
        monkeypatch.setattr(module, "LARGE_COUNT", large_count)
    await rig.ends("damaged", "removed", "sound")
    async with open_log(rig.log).open_remover(dry_run=False) as remover:
        await remover.remove([await remover.reader.stream("uid-removed")])
        while await remover.has_leftovers():
            await remover.remove([])
    tamper(rig.log, "UPDATE events SET time = 0 WHERE stream = (SELECT id FROM streams WHERE name = 'damaged')")
    await rig.catch_up()
    assert (rig.received, outcomes()) == (["sound"], {"unreadable": 1, "removed": 1, "sent": 1})


async def test_a_run_that_keeps_getting_the_process_killed_is_passed_over(rig, monkeypatch):
    monkeypatch.setattr(rig.crashes, "count", lambda work: MAX_CRASHES * ("uid-huge" in work))
    await rig.ends("huge", "small")
    await rig.catch_up()
    assert rig.received == ["small"]


async def test_a_run_that_cannot_be_read_for_now_holds_up_no_other(rig, monkeypatch, hours_pass):
    read = Reader.read

    async def failing_read(reader, info):
        if info.stream.name == "slow":
            raise LogUnavailable("it timed out")
        return await read(reader, info)

    await rig.ends("a", "slow", "c")
    with monkeypatch.context() as patch:
        patch.setattr(Reader, "read", failing_read)
        await rig.catch_up()
    assert rig.received == ["a", "c"]
    hours_pass()
    await rig.catch_up()
    assert rig.received == ["a", "c", "slow"]


async def test_only_sampled_runs_are_sent(rig):
    rig.tracing = replace(rig.tracing, sampled_ratio=0.5)
    await rig.ends(*"abcdefgh")
    await rig.catch_up()
    assert rig.received == [name for name in "abcdefgh" if rig.tracing.samples(trace_id(f"uid-{name}"))]
    assert 0 < outcomes()["not_sampled"] == 8 - len(rig.received) < 8


async def test_a_run_that_was_in_a_request_at_a_crash_is_sent_again_and_no_lock_was_held(rig):
    await rig.ends("a")
    was_locked = []
    rig.receiver.rejects = lambda _: was_locked.append(rig.memory.replaying.locked())
    async with rig.exporter() as each:
        each._cursor.advance = lambda *_: anyio.sleep_forever()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(each.run)
            while not rig.receiver.spans:
                await anyio.sleep(0.01)
            tasks.cancel_scope.cancel()
    first, rig.receiver.spans = rig.receiver.spans, []
    await rig.catch_up()
    assert [(span.id, span.start, span.end) for span in rig.receiver.spans] == [(s.id, s.start, s.end) for s in first]
    assert not any(was_locked)


async def test_a_deposed_leader_does_not_move_the_cursor_back(rig):
    await rig.ends("a", "b")
    async with rig.cursor() as deposed:
        [first] = await deposed.next_closings(rig.origin, 1)
        await rig.catch_up()
        await deposed.advance(first)
    assert await rig.backlog() == 0


async def test_a_recorded_run_is_sent_once_however_often_its_stream_is_closed(any_log, receiver):
    rig = Rig(any_log, receiver)
    rig.origin = RECORDER_ORIGIN
    async with argo.recorder(any_log) as watcher:
        await rig.catch_up()
        await watcher.sees(argo.workflow(argo.node("w")), argo.pod("w"))
        await watcher.sees(argo.pod("w", 1), argo.workflow(argo.node("w", phase="Failed"), phase="Failed"))
        await watcher.sees(argo.pod("w", 1), removed=True)
        await rig.catch_up()
        assert rig.received == ["w"]
        await watcher.sees(argo.workflow())
        await watcher.sees(done := argo.workflow(argo.node("w", phase="Succeeded", at=70), phase="Succeeded"))
        await watcher.sees(done, removed=True)
        await rig.catch_up()
    assert rig.received == ["w", "w"]
    assert [span.attributes["cicd.pipeline.result"] for span in receiver.named("workflow")] == ["failure", "success"]
