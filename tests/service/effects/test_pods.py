"""What the workers ask of a runtime, and what they make of its answers. The rig checks that nothing comes early."""

import contextlib
import sqlite3

import anyio

from tests.service.fake_runtime import HANG
from tests.service.rig import NEVER, until, workflow
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.spec.base import Controls
from tiphys.controller.model.status.workflow import status_of
from tiphys.controller.service import backoff
from tiphys.controller.service.effects.pods import TASKS_PER_QUEUE
from tiphys.controller.service.runtime import RetryableError, TerminalError
from tiphys.store.sqlite import connection

TERMINATE = e.WorkflowEdited(Controls(shutdown="Terminate"))


async def test_each_pod_is_created_once_and_released_and_then_the_stream_is_closed(rig, runtime):
    await rig.run(workflow("ab", "c"))
    assert runtime.asked("create") == sorted(runtime.asked("release")) == ["w[0].a", "w[0].b", "w[1].c"]
    assert runtime.published["w"][-1] == status_of(rig.state())
    assert (rig.state().phase, rig.unclosed()) == (Phase.SUCCEEDED, [])


async def test_while_the_log_is_locked_nothing_goes_ahead_and_nothing_is_lost(rig, runtime, monkeypatch, caplog):
    monkeypatch.setattr(connection, "LOCK_WAIT_SECONDS", 0.01)
    runtime.exit_code = None
    async with rig.controller() as workers:
        worker = workers.admit(workflow("a", "b"))
        await until(lambda: rig.events(e.PodObserved))
        with contextlib.closing(sqlite3.connect(rig.log)) as other:
            other.execute("BEGIN IMMEDIATE")
            runtime.end("w[0].a")
            worker.publish_again()
            await until(lambda: caplog.text.count("ns/w waits for it") >= 3)
            assert "w[1].b" in worker.state.nodes
            assert (runtime.asked("create"), runtime.asked("release")) == (["w[0].a"], [])
        runtime.exit_code = 0
        await worker.done.wait()
    assert rig.state().phase is Phase.SUCCEEDED


async def test_a_creation_that_fails_for_now_is_tried_again_and_logged_once(rig, runtime):
    runtime.fail("create", "w[0].a", RetryableError("quota: 3 used"), RetryableError("quota: 4 used"))
    await rig.run(workflow("a"))
    assert runtime.asked("create") == ["w[0].a"] * 3
    assert rig.events(e.PodRefused) == [e.PodRefused("w[0].a", "quota: 3 used", transient=True)]
    assert rig.state().phase is Phase.SUCCEEDED


async def test_the_runtime_can_cut_a_backoff_short(rig, runtime, monkeypatch):
    monkeypatch.setattr(backoff, "FIRST_DELAY", NEVER)
    runtime.fail("create", "w[0].a", RetryableError("quota", room := anyio.Event()))
    async with rig.controller() as workers:
        worker = workers.admit(workflow("a"))
        await until(lambda: rig.events(e.PodRefused))
        assert runtime.asked("create") == ["w[0].a"]
        room.set()
        await worker.done.wait()
    assert rig.state().phase is Phase.SUCCEEDED


async def test_a_creation_that_is_waiting_to_be_tried_again_is_called_off_by_terminate(rig, runtime, monkeypatch):
    monkeypatch.setattr(backoff, "FIRST_DELAY", NEVER)
    runtime.fail("create", "w[0].a", RetryableError("quota", room := anyio.Event()))
    async with rig.controller() as workers:
        worker = workers.admit(workflow("a"))
        await until(lambda: rig.events(e.PodRefused))
        worker.submit(TERMINATE)
        await until(lambda: runtime.asked("release"))
        room.set()
        await worker.done.wait()
    assert (runtime.asked("create"), runtime.pods, rig.unclosed()) == (["w[0].a"], {}, [])


async def test_a_refused_creation_errors_its_node_and_is_not_tried_again(rig, runtime):
    runtime.fail("create", "w[0].a", TerminalError("forbidden"))
    await rig.run(workflow("ab"))
    nodes = rig.state().nodes
    assert (nodes["w[0].a"].phase, nodes["w[0].a"].message) == (Phase.ERROR, "forbidden")
    assert nodes["w[0].b"].phase is Phase.SUCCEEDED
    assert runtime.asked("create") == ["w[0].a", "w[0].b"]


async def test_a_stop_and_a_release_are_tried_until_they_work(rig, runtime):
    runtime.exit_code = None
    runtime.fail("stop", "w[0].a", RetryableError("busy"))
    runtime.fail("release", "w[0].a", RetryableError("busy"))
    async with rig.controller() as workers:
        worker = workers.admit(workflow("a"))
        await until(lambda: runtime.pods)
        worker.submit(TERMINATE)
        await worker.done.wait()
    verbs = [call.verb for call in runtime.calls if call.verb != "publish"]
    assert verbs == ["create", "stop", "stop", "release", "release"]
    assert runtime.pods["w[0].a"].ended


async def test_a_stop_does_not_overtake_its_pods_creation(rig, runtime):
    runtime.fail("create", "w[0].a", HANG)
    runtime.exit_code = None
    async with rig.controller() as workers:
        worker = workers.admit(workflow("ab"))
        await until(lambda: runtime.pods)
        worker.submit(TERMINATE)
        await until(lambda: runtime.asked("release"))
    assert runtime.asked("stop") == runtime.asked("release") == ["w[0].b"]


async def test_stuck_creations_hold_up_no_clean_up(rig, runtime):
    letters = "bcdefghijklmnopqrstuvwxyz"[: TASKS_PER_QUEUE + 2]
    for letter in letters:
        runtime.fail("create", f"w[0].{letter}", HANG)
    async with rig.controller() as workers:
        workers.admit(workflow("a" + letters))
        await until(lambda: runtime.asked("release"))
    assert (runtime.asked("release"), len(runtime.asked("create"))) == (["w[0].a"], 1 + TASKS_PER_QUEUE)


async def test_a_timer_fires_with_no_other_observation(rig):
    async with rig.controller() as workers:
        worker = workers.admit(
            workflow("a", template="nap", templates=[{"name": "nap", "suspend": {"duration": "5ms"}}])
        )
        await until(lambda: rig.events(e.TimerSet))
        assert not rig.events(e.TimerFired)
        rig.now += 5
        await worker.done.wait()
    assert rig.state().phase is Phase.SUCCEEDED


async def test_releases_take_one_task_while_creations_are_queued(rig, runtime):
    ending, stuck = "abc", "defghijklmnopqrstuvwxyz"
    for letter in ending:
        runtime.fail("release", f"w[0].{letter}", HANG)
    for letter in stuck:
        runtime.fail("create", f"w[0].{letter}", HANG)
    async with rig.controller() as workers:
        worker = workers.admit(workflow(ending + stuck))
        await until(lambda: any(status.progress.startswith("3/") for status in runtime.published["w"]))
        shown = len(runtime.published["w"])
        worker.publish_again()
        await until(lambda: len(runtime.published["w"]) > shown)
    assert len(runtime.asked("release")) == 1
