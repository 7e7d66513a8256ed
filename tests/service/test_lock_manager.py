"""Locks across workflows, through the real workers."""

import anyio.lowlevel
import pytest
from msgspec.structs import replace

from tests.service.rig import until, workflow
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.locks import LocksAwaited
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.spec.base import Controls
from tiphys.controller.model.status.workflow import status_of
from tiphys.controller.service import lock_manager
from tiphys.controller.service.runtime import RetryableError, TerminalError

MUTEX = {"mutexes": [{"name": "m"}]}
SEMAPHORE = {"semaphores": [{"configMapKeyRef": {"name": "limits", "key": "k"}}]}


def guarded(*groups, lock, **spec):
    template = {"name": "guarded", "synchronization": lock, "container": {"image": "i"}}
    return workflow(*groups, template="guarded", templates=[template], **spec)


def running(rig):
    return [node for node, pod in rig.runtime.pods.items() if not pod.ended]


async def waits(worker):
    await until(lambda: any(each.awaited for each in worker.state.lock_requests.values()))


@pytest.fixture(autouse=True)
def pods_run_until_told(rig, monkeypatch):
    rig.runtime.exit_code = None
    monkeypatch.setattr(lock_manager, "REFRESH_SECONDS", 0.01)


@pytest.mark.parametrize("stays_busy", [True, False])
async def test_waiting_for_the_batch_tick_keeps_the_order_of_arrival(rig, stays_busy):
    names, effect_request, rig.runtime.busy = ["w0", "w1", "w2", "w3"], [], True
    async with rig.controller() as workers:
        for name in names:
            workers.admit(workflow("a", name=name, synchronization=MUTEX))
            await anyio.lowlevel.checkpoint()
            rig.runtime.busy = stays_busy
        for _ in names:
            await until(lambda: running(rig))
            effect_request += running(rig)
            rig.runtime.end(effect_request[-1], 0)
    assert effect_request == [f"{name}[0].a" for name in names]


async def test_a_mutex_goes_by_priority_and_stays_with_its_holder_across_a_restart(rig):
    async with rig.controller() as workers:
        workers.admit(workflow("a", name="first", synchronization=MUTEX))
        await until(lambda: running(rig))
        for name, priority in (("low", 0), ("high", 5)):
            await waits(workers.admit(workflow("a", name=name, synchronization=MUTEX, priority=priority)))
    status = status_of(rig.state("low"))
    assert (status.phase, status.message) == ("Pending", "Waiting for ns/Mutex/m lock. Lock status: 0/1")
    assert status.synchronization == {"mutex": {"waiting": [{"mutex": "ns/Mutex/m", "holder": "ns/first"}]}}
    async with rig.controller():
        for name in ("first", "high", "low"):
            await until(lambda: running(rig))
            assert running(rig) == [f"{name}[0].a"]
            rig.runtime.end(f"{name}[0].a", 1)
    assert rig.events(LocksAwaited, "low")[-1].holders == ("ns/high",)


@pytest.mark.parametrize("ending", [e.WorkflowDeleted(), e.WorkflowEdited(Controls(shutdown="Terminate"))], ids=str)
@pytest.mark.parametrize("level", ["workflow", "template"])
async def test_no_lock_outlives_its_holder_or_its_waiter(rig, ending, level):
    def locked(name):
        return (
            guarded("a", lock=MUTEX, name=name)
            if level == "template"
            else workflow("a", name=name, synchronization=MUTEX)
        )

    async with rig.controller() as workers:
        holder = workers.admit(locked("holder"))
        await until(lambda: running(rig))
        await waits(waiter := workers.admit(locked("waiter")))
        await waits(last := workers.admit(locked("last")))
        waiter.submit(ending)
        await waiter.done.wait()
        holder.submit(ending)
        await until(lambda: running(rig) == ["last[0].a"])
        rig.runtime.end("last[0].a")
        await last.done.wait()
        assert workers.context.locks.queues == {}
    assert rig.runtime.asked("create") == ["holder[0].a", "last[0].a"]


async def test_a_semaphore_follows_its_limit_and_its_waiters_take_no_slot(rig):
    rig.runtime.limits["ns/ConfigMap/limits/k"] = 1
    spec = guarded("abc", lock=SEMAPHORE, parallelism=2)
    spec.spec["templates"][0]["steps"][0].append({"name": "free", "template": "work"})
    async with rig.controller() as workers:
        worker = workers.admit(spec)
        await until(lambda: len(running(rig)) == 2)
        assert sorted(running(rig)) == ["w[0].a", "w[0].free"]
        rig.runtime.limits["ns/ConfigMap/limits/k"] = 3
        await until(lambda: len(worker.state.queued) == 2)
        assert len(running(rig)) == 2
        rig.runtime.exit_code = 0
        for node in running(rig):
            rig.runtime.end(node)
        await worker.done.wait()
    assert worker.state.phase is Phase.SUCCEEDED


async def test_a_limit_that_cannot_be_read_is_the_nodes_error(rig):
    rig.runtime.limits["ns/ConfigMap/limits/k"] = TerminalError("no such ConfigMap")
    await rig.run(guarded("a", lock=SEMAPHORE))
    node = rig.state().nodes["w[0].a"]
    assert (node.phase, node.message, rig.runtime.asked("create")) == (Phase.ERROR, "no such ConfigMap", [])


async def test_the_last_limit_stands_while_its_config_map_is_gone(rig):
    rig.runtime.limits["ns/ConfigMap/limits/k"] = 1
    async with rig.controller() as workers:
        await waits(worker := workers.admit(guarded("ab", lock=SEMAPHORE)))
        rig.runtime.limits["ns/ConfigMap/limits/k"] = TerminalError("no such ConfigMap")
        await anyio.sleep(10 * lock_manager.REFRESH_SECONDS)
        for name in "w[0].a", "w[0].b":
            await until(lambda name=name: running(rig) == [name])
            rig.runtime.end(name, 0)
        await worker.done.wait()
    assert worker.state.phase is Phase.SUCCEEDED


async def test_a_daemon_passes_its_lock_on_once_it_is_ready(rig):
    spec = guarded("a", "b", lock=MUTEX)
    spec.spec["templates"].append(
        {"name": "serves", "daemon": True, "synchronization": MUTEX, "container": {"image": "i"}}
    )
    spec.spec["templates"][0]["steps"][0][0]["template"] = "serves"
    async with rig.controller() as workers:
        worker = workers.admit(spec)
        await until(lambda: running(rig))
        worker.submit(e.PodObserved("w[0].a", replace(rig.runtime.pods["w[0].a"], phase="Running", ip="10.0.0.1")))
        await until(lambda: "w[1].b" in running(rig))
        (holding,) = status_of(worker.state).synchronization["mutex"]["holding"]
    assert holding["holder"].endswith(worker.state.nodes["w[1].b"].id)


async def test_a_full_namespace_holds_up_no_other_and_earlier_workflows_count(rig):
    rig.runtime.limits |= {"Controller": 2, "ns/Namespace": 1, "other/Namespace": 5}

    def limited(name, namespace):
        return replace(workflow("a", name=name), namespace=namespace, settings=Settings(limits_workflows=True))

    async with rig.controller() as workers:
        workers.admit(workflow("a", name="unlimited"))
        await until(lambda: running(rig))
        await waits(blocked := workers.admit(limited("blocked", "ns")))
        workers.admit(limited("passes", "other"))
        await waits(workers.admit(limited("third", "other")))
        await until(lambda: len(running(rig)) == 2)
        assert running(rig) == ["unlimited[0].a", "passes[0].a"]
        assert "too many workflows are already running" in blocked.state.message
        rig.runtime.end("unlimited[0].a")
        await until(lambda: len(running(rig)) == 2)
        assert running(rig) == ["passes[0].a", "blocked[0].a"]


async def test_a_step_passes_a_sibling_that_waits_for_the_lock_that_its_parent_holds(rig):
    outer, inner = {"name": "outer"}, {"name": "inner"}
    templates = [
        {"name": "main", "steps": [[{"name": "nest", "template": "nest"}, {"name": "both", "template": "both"}]]},
        {"name": "nest", "synchronization": {"mutexes": [outer]}, "steps": [[{"name": "in", "template": "in"}]]},
        {"name": "in", "synchronization": {"mutexes": [inner]}, "container": {"image": "i"}},
        {"name": "both", "synchronization": {"mutexes": [outer, inner]}, "container": {"image": "i"}},
    ]
    async with rig.controller() as workers:
        workers.admit(replace(admitted := workflow("a"), spec=admitted.spec | {"templates": templates}))
        for node in ("w[0].nest[0].in", "w[0].both"):
            await until(lambda: running(rig))
            assert running(rig) == [node]
            rig.runtime.end(node, 0)


async def test_a_memoized_step_holds_its_lock_until_its_cache_is_written(rig):
    memoize = {"key": "k", "cache": {"configMap": {"name": "c"}}}
    template = {"name": "guarded", "synchronization": MUTEX, "memoize": memoize, "container": {"image": "i"}}
    rig.runtime.fail("operation", "WriteCache", RetryableError("busy"))
    async with rig.controller() as workers:
        workers.admit(workflow("a", "b", name="first", template="guarded", templates=[template]))
        await until(lambda: running(rig))
        await waits(workers.admit(workflow("a", name="second", template="guarded", templates=[template])))
        rig.runtime.end("first[0].a", 0)
        await until(lambda: running(rig))
    assert rig.runtime.asked("operation")[:4] == ["ReadCache", "WriteCache", "WriteCache", "ReadCache"]
