"""Memory is shared out by namespace, and what comes of that can be decided again."""

import asyncio
import contextlib
import gc
import os
import tempfile
import tracemalloc

import anyio
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from tests.engine.simulator import admitted
from tests.engine.simulator import play as play_engine
from tests.service.fake_runtime import FakeRuntime
from tests.service.rig import PATIENCE, Rig, until, workflow
from tests.simulation.isolation import oversized
from tests.simulation.isolation.oversized import MIB
from tests.simulation.isolation.test_quarantine import LOCKED
from tests.simulation.scenes import play, spec_of
from tests.store.test_large_values import noise
from tiphys.controller.cli.commands.log import verify
from tiphys.controller.engine.core.memory_use import size_of_state
from tiphys.controller.engine.decide import Engine
from tiphys.controller.kube.admission import memory_queue
from tiphys.controller.manager import manager
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.codec import encode, entries_of
from tiphys.controller.model.names import CONTROLLER_ORIGIN
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.state.fold import fold
from tiphys.controller.service.isolation import crash_loop, memory_budget
from tiphys.controller.service.isolation.crash_loop import CrashCounter, open_crash_counter, work_key
from tiphys.controller.service.isolation.memory_budget import MemoryBudget
from tiphys.controller.service.workers import worker
from tiphys.controller.service.workers.pool import open_worker_pool
from tiphys.store import open_log
from tiphys.store.records import Record


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "FAST_GROWTH_BYTES", MIB // 10)
    rig = Rig(tmp_path / "log.db")
    rig.runtime = FakeRuntime()  # With no witness, which would fold the log at each call.
    rig.runtime.exit_code = None
    return rig


@contextlib.asynccontextmanager
async def controller(rig, capacity=1000 * MIB, crashed=None):
    rig.runtime.disconnect()
    shared = {"publish_interval": 0, "memory": MemoryBudget(2 * capacity), "crashes": crashed}
    with anyio.fail_after(PATIENCE):
        async with open_worker_pool(open_log(rig.log), CONTROLLER_ORIGIN, rig.runtime, **shared) as workers:
            await workers.resume(caught_up := anyio.Event())
            caught_up.set()
            yield workers


def large(name, namespace="greedy", steps=20):
    """About 60 KB a step."""
    return replace(admitted(oversized.handed_to_tasks(25_000, steps), name), namespace=namespace)


async def is_decided_again_the_same(rig):
    result = await anyio.to_thread.run_sync(CliRunner().invoke, verify.command, ["--redecide", "--log", str(rig.log)])
    assert result.exit_code == 0, result.output


async def test_many_large_workflows_at_once_cost_only_their_own_namespace(rig):
    async with controller(rig, 8 * MIB) as workers:
        memory = workers.context.memory
        modest = workers.admit(large("modest", "other", 10))
        await modest.opened.wait()
        greedy = [workers.admit(large(f"g{index}")) for index in range(12)]
        peak = 0
        while not all(each.opened.is_set() for each in greedy):
            peak = max(peak, memory.total)
            await anyio.sleep(0)
        for each in greedy:
            if each.state.phase is not Phase.RUNNING or rig.events(e.WorkflowAborted, each.state.workflow.name):
                await each.done.wait()
        ended = [each.state for each in greedy if each.state.finished]
        assert peak < 12 * MIB and memory.total <= 8 * MIB and not modest.state.finished
        assert 0 < len(ended) < 12
        assert all("limit of 8 MiB of memory" in state.message and "greedy" in state.message for state in ended)
    assert memory.total == 0
    await is_decided_again_the_same(rig)


async def test_one_that_is_aborted_while_it_waits_to_grow_stops_waiting():
    budget, told, grew = MemoryBudget(200), [], []
    holder, waiter = (budget.account("ns", uid) for uid in "ab")
    waiter.abort = told.append
    budget.charge(holder, worker_size=10)
    budget.charge(waiter, worker_size=80)

    async def wait():
        grew.append(await budget.acquire_growth_slot(waiter))

    assert await budget.acquire_growth_slot(holder)
    with anyio.fail_after(PATIENCE):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(wait)
            await anyio.wait_all_tasks_blocked()
            budget.charge(holder, worker_size=30)
    assert grew == [False] and len(told) == 1


async def test_nothing_waits_for_ever_for_the_memory_of_one_whose_pods_do_not_stop(monkeypatch):
    monkeypatch.setattr(memory_budget, "MAX_WAIT_SECONDS", 0)
    budget, told = MemoryBudget(200), []
    stuck, kin, stranger = budget.account("ns", "a"), budget.account("ns", "b"), budget.account("other", "c")
    for account, size in (kin, 10), (stranger, 10), (stuck, 200):
        account.abort = told.append
        budget.charge(account, worker_size=size)
    with anyio.fail_after(PATIENCE):
        await budget.wait_for_room(stranger)
        await budget.wait_for_room(kin)
    assert [each.is_aborted for each in (stuck, kin, stranger)] == [True, True, False]


async def test_what_is_kept_to_store_large_values_once_is_charged(rig):
    source = {"name": "work", "script": {"image": "i", "command": ["c"], "source": noise(500_000)}}
    async with controller(rig) as workers:
        await (one := workers.admit(admitted({"templates": [source | {"name": "main"}]}))).opened.wait()
        assert workers.context.memory.total > one._engine.memory + 1_000_000


def test_one_that_a_start_has_no_memory_for_keeps_its_lock_until_its_pod_has_stopped(monkeypatch):
    async def script(scene):
        scene.lets_pods_end = False
        scene.submit("big", LOCKED | {"podMetadata": {"annotations": {"padding": "x" * 900_000}}})
        await scene.running_pod()
        scene.submit("next", LOCKED)
        await scene.until(lambda: "Waiting for" in scene.status("next").get("message", ""))
        end, scene.kubelet.end = scene.kubelet.end, lambda *_: None
        await scene.restart(lambda: monkeypatch.setattr(manager, "MemoryBudget", lambda _: MemoryBudget(4 * MIB)))
        await asyncio.sleep(20)
        assert scene.status("big")["phase"] == "Running" and not scene.server.find("pods", "next")
        scene.kubelet.end, scene.lets_pods_end = end, True
        end(scene.server.get("pods", "big"), 143)
        assert [(await scene.ended(name))["phase"] for name in ("big", "next")] == ["Error", "Succeeded"]
        await scene.until(lambda: not scene.server.get("pods", "big")["metadata"].get("finalizers"))

    assert play(script).errors == []


def test_an_outcome_that_is_settled_stands():
    spec = {"podDisruptionBudget": {"minAvailable": 1}, "templates": [{"name": "main", "container": {"image": "i"}}]}
    log = play_engine(admitted(spec), {}).log
    ending = fold(log[: 1 + [type(entry.event) for entry in log].index(e.WorkflowEnding)])
    assert Engine(ending).observe(e.WorkflowAborted(e.AbortReason.MEMORY, "no memory"), 0) is None


async def test_an_abort_cuts_the_decisions_short(rig):
    async with controller(rig, 4 * MIB) as workers:
        await workers.admit(large("w", steps=1000)).done.wait()
    assert len(rig.state().nodes) < 40 and rig.runtime.asked("create") == []
    assert rig.events(e.WorkflowFinished)[0].rule == "limits.memory"
    await is_decided_again_the_same(rig)


async def test_a_small_namespace_gets_room_from_the_one_that_holds_the_most(rig):
    async with controller(rig, 8 * MIB) as workers:
        first = []
        for index, steps in enumerate((20, 30, 12, 10, 8)):
            await (each := workers.admit(large(f"g{index}", steps=steps))).opened.wait()
            first.append(each)
        assert not any(each.state.finished for each in first)
        await (late := workers.admit(large("late", "other", 20))).opened.wait()
        await first[1].done.wait()
        assert [each.state.finished for each in (*first, late)] == [False, True, False, False, False, False]


async def test_a_restart_keeps_no_more_than_fits(rig):
    async with controller(rig) as workers:
        for each in (*(large(f"g{index}", steps=50) for index in range(8)), large("modest", "other", 5)):
            await workers.admit(each).opened.wait()
    async with controller(rig, 6 * MIB) as workers:
        assert workers.context.memory.total < 8 * MIB
        await until(lambda: len(workers.running) == len(rig.unclosed()) == 4)
        assert rig.unclosed() == ["g0", "g1", "g2", "modest"]
        assert "limit of 6 MiB of memory" in rig.runtime.published["g7"][-1].message
    await is_decided_again_the_same(rig)


async def test_a_workflow_that_its_worker_fails_on_is_decided_again_the_same(rig):
    rig.runtime.fail("create", "w[0].b", KeyError("unforeseen"))
    async with controller(rig) as workers:
        await workers.admit(workflow("ab")).done.wait()
    assert "unforeseen" in rig.state().message
    await is_decided_again_the_same(rig)


@pytest.mark.parametrize(
    "spec",
    [
        oversized.sequence(200),
        oversized.sequence(200) | {"parallelism": 1, "suspend": True},
        oversized.handed_to_steps(10_000, 30),
        oversized.wide_characters(10_000, 30),
        oversized.tiny_objects(1000, 20),
        oversized.with_outputs(10_000, 30),
    ],
)
@pytest.mark.parametrize("pods", ["", "run; exit 0"])
def test_the_estimate_covers_what_a_replayed_state_takes(spec, pods):
    log = play_engine(admitted(spec), {"*": pods} if pods else {"w[*": "", "w.*": ""}).log
    records = [Record(each.seq, each.time, each.event.KIND, 1, encode(each.event)) for each in log]
    gc.collect()
    tracemalloc.start()
    try:
        state = fold(entries_of(records))
        del records  # Decoding has added to them.
        taken = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    engine = Engine(fold(log[:1]))
    engine.memory_use.recount(engine.state)
    list(engine.decide(log[0].event, []))
    for entry in log[1:]:
        if isinstance(entry.event, e.Observation) and engine.observe(entry.event, entry.time):
            list(engine.decide(entry.event, []))
    assert all(0.8 * taken < estimate < 5 * taken for estimate in (size_of_state(state), engine.memory_use.kept))


def padded(**fields):
    return spec_of(podMetadata={"annotations": {"padding": "x" * 100_000}}, **fields)


def test_new_workflows_wait_for_their_namespaces_share_and_say_so(monkeypatch):
    monkeypatch.setattr(manager, "MemoryBudget", lambda _: budget)
    budget = MemoryBudget(4 * MIB)

    def waiting(scene):
        return [name for name in names if scene.status(name).get("message") == memory_queue.MESSAGE]

    async def script(scene):
        scene.lets_pods_end = False
        for name in names:
            scene.submit(name, padded(priority=5 if name == "urgent" else 0))
        await asyncio.sleep(10)
        await scene.restart()
        await asyncio.sleep(10)
        assert waiting(scene) == names[2:] and len(scene.server.all("pods")) == 2
        scene.server.delete("workflows", names.pop(2), {})
        scene.server.patch("workflows", "stopped", {"spec": {"shutdown": "Terminate"}})
        assert "Terminate" in (await scene.ended("stopped"))["message"]
        scene.server.patch("workflows", "a", {"spec": {"shutdown": "Terminate"}})
        await scene.until(lambda: len(scene.server.all("pods")) == 3)
        assert scene.server.find("pods", "urgent")
        scene.lets_pods_end = True
        assert [(await scene.ended(name))["phase"] for name in ("b", "c", "d", "urgent")] == ["Succeeded"] * 4
        await scene.until(lambda: budget.total == 0)

    names = ["a", "b", "deleted", "c", "stopped", "d", "urgent"]
    assert play(script).errors == []


def test_a_crash_is_put_down_to_the_work_that_had_the_processor(tmp_path):
    path = tmp_path / "crashes"

    def after_a_kill():
        with tempfile.TemporaryFile() as copy:
            os.write(copy.fileno(), path.read_bytes())
            crashed = CrashCounter(copy.fileno())
            return crashed.count("a"), crashed.count("b")

    with path.open("w+b") as file, (record := CrashCounter(file.fileno())).during("a"):
        with record.during("b"):
            assert after_a_kill() == (0, 1)
        assert after_a_kill() == (1, 0)
        with record.paused("a"):
            assert after_a_kill() == (0, 0)


def test_two_processes_of_one_log_do_not_share_a_record_and_leave_none(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with open_crash_counter("log") as one, one.during("a"), open_crash_counter("log") as other:
        assert other.count("a") == 0 and len([*tmp_path.iterdir()]) == 2
    assert [*tmp_path.iterdir()] == []


def test_a_new_workflow_that_has_killed_the_controller_fails_unread(monkeypatch):
    async def script(scene):
        def strike():
            uid = scene.submit("bad", spec_of())["metadata"]["uid"]
            monkeypatch.setattr(CrashCounter, "count", lambda _, work: crash_loop.MAX_CRASHES * (work == work_key(uid)))

        await scene.restart(strike)
        scene.submit("good", spec_of())
        assert crash_loop.CRASH_LOOP_MESSAGE in (await scene.ended("bad"))["message"]
        assert (await scene.ended("good"))["phase"] == "Succeeded" and len(scene.server.all("pods")) == 1

    play(script)
