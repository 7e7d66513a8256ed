"""Queues are bounded, and a huge workflow does not starve a small one."""

import asyncio
import itertools

import anyio
import pytest

from tests.engine.simulator import admitted
from tests.service.fake_runtime import HANG, FakeRuntime
from tests.service.rig import PATIENCE, until, workflow
from tests.simulation.isolation import oversized
from tests.simulation.scenes import WORK, play, spec_of
from tiphys.controller.engine.decide import Engine
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.pods import Pod
from tiphys.controller.model.spec.base import Controls
from tiphys.controller.model.state.fold import fold
from tiphys.controller.service.effects.operations import OPERATIONS_AT_ONCE
from tiphys.controller.service.workers import inbox, worker
from tiphys.controller.service.workers.pool import open_worker_pool
from tiphys.store import open_log


def test_an_inbox_keeps_the_latest_of_each_pod_from_before_its_deletion_and_after():
    waiting = inbox.Inbox()
    waiting.put(only := e.PodGone("other"))
    for grace in (None, 30):
        for flap in range(3 * inbox.MAX_LENGTH):
            waiting.put(e.PodObserved("a", Pod("uid", "Running", (), message=str(flap), deletion_grace=grace)))
            assert len(waiting) <= inbox.MAX_LENGTH
    before, last = waiting[1].pod, str(3 * inbox.MAX_LENGTH - 1)
    assert (waiting[0], before.message, before.deletion_grace, waiting[-1].pod.message) == (only, last, None, last)


def test_an_inbox_drops_nothing_that_is_said_once():
    waiting = inbox.Inbox()
    for observation in (
        news := [e.PodObserved(str(n), Pod("uid", "Running", ())) for n in range(3 * inbox.MAX_LENGTH)]
    ):
        waiting.put(observation)
    assert [*waiting] == news


@pytest.mark.parametrize("parallelism", [None, 1])
@pytest.mark.parametrize("end", [e.WorkflowEdited(Controls(shutdown="Terminate")), e.WorkflowDeleted()])
def test_a_huge_workflow_pauses_as_it_is_ended(end, parallelism):
    huge = admitted(oversized.sequence(450) | {"parallelism": parallelism})
    engine, decisions = Engine(fold([e.Entry(1, 0, huge)])), []
    list(engine.decide(huge, []))
    engine.observe(end, 0)
    at_pauses = [0, *(len(decisions) for _ in engine.decide(end, decisions)), len(decisions)]
    for gone in map(e.PodGone, sorted(engine.state.stopping)):
        engine.observe(gone, 0)
        at_pauses += [*(len(decisions) for _ in engine.decide(gone, decisions)), len(decisions)]
    assert engine.state.finished and not engine.state.open_nodes
    assert max(after - before for before, after in itertools.pairwise(at_pauses)) <= 400


@pytest.fixture
def runtime():
    return FakeRuntime()


async def test_a_small_workflow_is_decided_committed_and_published_while_a_huge_one_decides(
    tmp_path, runtime, monkeypatch
):
    monkeypatch.setattr(worker, "TIME_SLICE", 0)
    with anyio.fail_after(PATIENCE):
        async with open_worker_pool(open_log(tmp_path / "log.db"), "test", runtime, publish_interval=0) as workers:
            huge = workers.admit(admitted(oversized.unforeseen_loops(), "huge"))
            await workers.admit(workflow("a", "b")).done.wait()
            assert huge.state.version > 1 and not huge.opened.is_set()


async def test_a_workflow_has_only_a_few_operations_under_way(tmp_path, runtime):
    source = {"configMapKeyRef": {"name": "c{{item}}", "key": "k"}}
    step = {"name": "a", "template": "echo", "withSequence": {"count": "50"}}
    step["arguments"] = {"parameters": [{"name": "text", "valueFrom": source}]}
    runtime.fail("operation", "ReadConfigMap", *[HANG] * 50)
    with anyio.fail_after(PATIENCE):
        async with open_worker_pool(open_log(tmp_path / "log.db"), "test", runtime, publish_interval=0) as workers:
            workers.admit(admitted({"templates": [{"name": "main", "steps": [[step]]}]}))
            await until(lambda: runtime.published["w"])
    assert len(runtime.asked("operation")) == OPERATIONS_AT_ONCE


def test_a_small_workflow_gets_its_pod_ahead_of_a_huge_ones_backlog():
    async def script(scene):
        scene.submit("huge", spec_of(*oversized.sequence(500)["templates"]))
        while not scene.server.all("pods"):
            await asyncio.sleep(0.001)
        scene.submit("small", {"entrypoint": "work", "templates": [WORK]})
        while not scene.server.find("pods", "small"):
            await asyncio.sleep(0.001)
        assert len(scene.server.all("pods")) < 200

    play(script)
