"""One controller is stopped with work half done, and the next takes it up from the log."""

import anyio
import pytest

from tests.service.fake_runtime import HANG
from tests.service.rig import NEVER, until, workflow
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.names import LOCAL_ORIGIN
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.spec.base import Controls
from tiphys.controller.model.times import SECOND
from tiphys.controller.service.workers.worker import OBSERVATIONS_PER_COMMIT
from tiphys.store.group_commit import GroupCommitWriter

STOP = e.WorkflowEdited(Controls(shutdown="Stop"))


async def stop_during(rig, verb, subject, admitted):
    """Returns the call that never came back."""
    rig.runtime.fail(verb, subject, HANG)
    async with rig.controller() as workers:
        workers.admit(admitted)
        await until(lambda: subject in rig.runtime.asked(verb))
    call = next(call for call in rig.runtime.calls if (call.verb, call.subject) == (verb, subject))
    rig.runtime.calls.clear()
    return call


async def stop_while_running(rig, admitted):
    rig.runtime.exit_code = None
    async with rig.controller() as workers:
        workers.admit(admitted)
        await until(lambda: rig.events(e.PodObserved))
    rig.runtime.exit_code = 0
    rig.runtime.calls.clear()


async def test_only_the_pod_that_is_missing_is_created_and_under_the_same_stamp(rig, runtime):
    first = await stop_during(rig, "create", "w[1].b", workflow("a", "b"))
    await rig.run()
    assert [call.detail.stamp for call in runtime.calls if call.verb == "create"] == [first.detail.stamp]
    assert (rig.state().phase, len(rig.events(e.PodRequested))) == (Phase.SUCCEEDED, 2)


async def test_a_pod_that_was_made_but_never_logged_is_not_made_again(rig, runtime):
    await stop_during(rig, "create", "w[0].a", workflow("a"))
    runtime.end("w[0].a")
    await rig.run()
    assert (runtime.asked("create"), rig.state().phase) == ([], Phase.SUCCEEDED)


async def test_a_pod_that_vanished_meanwhile_is_not_made_again(rig, runtime):
    await stop_while_running(rig, workflow("a"))
    runtime.pods.clear()
    await rig.run()
    assert (runtime.asked("create"), rig.state().nodes["w[0].a"].phase) == ([], Phase.ERROR)


@pytest.mark.parametrize("backlog", [0, OBSERVATIONS_PER_COMMIT])
@pytest.mark.parametrize("observation", [STOP, e.WorkflowDeleted()], ids=["stop", "deletion"])
async def test_the_end_of_a_workflow_is_received_before_anything_is_created(rig, runtime, observation, backlog):
    await stop_during(rig, "create", "w[0].a", workflow("a"))
    await rig.run(missed=[*[e.WorkflowEdited(Controls())] * backlog, observation])
    assert (runtime.asked("create"), rig.state().finished, rig.unclosed()) == ([], True, [])


@pytest.mark.parametrize(("has_ended", "phase"), [(True, Phase.SUCCEEDED), (False, Phase.FAILED)])
async def test_a_timeout_that_passed_meanwhile_spares_a_pod_that_has_ended(rig, runtime, has_ended, phase):
    timed = {"name": "timed", "timeout": "10s", "container": {"image": "i"}}
    await stop_while_running(rig, workflow("a", template="timed", templates=[timed]))
    rig.now += 60 * SECOND
    if has_ended:
        runtime.end("w[0].a")
    await rig.run()
    assert (rig.state().phase, runtime.asked("stop")) == (phase, [] if has_ended else ["w[0].a"])


@pytest.mark.parametrize(("verb", "subject"), [("publish", "w"), ("release", "w[0].a")])
async def test_what_is_left_to_do_after_the_last_decision_is_done(rig, runtime, verb, subject):
    await stop_during(rig, verb, subject, workflow("a"))
    await rig.run()
    assert (runtime.published["w"][-1].phase, runtime.asked("release")) == (Phase.SUCCEEDED, ["w[0].a"])
    assert rig.unclosed() == []


async def test_a_resource_template_goes_on_from_its_logged_targets(rig, runtime):
    making = {"name": "make", "resource": {"action": "create", "manifest": "kind: Thing"}}
    await stop_during(rig, "act", "w[0].a", workflow("a", template="make", templates=[making]))
    await rig.run()
    assert (runtime.asked("act"), len(rig.events(e.ResourceLocated))) == (["w[0].a"], 1)
    assert rig.state().phase is Phase.SUCCEEDED


async def test_neither_a_finished_workflow_nor_another_origins_is_resumed(rig):
    await rig.run(workflow("a", name="over"))
    await stop_while_running(rig, workflow("a"))
    async with rig.controller(origin=LOCAL_ORIGIN) as workers:
        assert list(workers.running) == []
    async with rig.controller() as workers:
        assert list(workers.running) == ["uid-of-w"]
        assert await workers.has_run("uid-of-over") and not await workers.has_run("uid-of-another")


@pytest.mark.parametrize("kind", ["WorkflowAdmitted", "PodObserved", "WorkflowFinished"])
async def test_a_stop_in_the_middle_of_a_commit_leaves_nothing_undone(rig, runtime, monkeypatch, kind):
    append = GroupCommitWriter.append

    async def stop_and_append(writer, batch):
        if kind in [record.kind for record in batch.records]:
            scope.cancel()
        await append(writer, batch)

    with monkeypatch.context() as patch, anyio.CancelScope() as scope:
        patch.setattr(GroupCommitWriter, "append", stop_and_append)
        await rig.run(workflow("a", "b"), publish_interval=NEVER)
    assert rig.unclosed() == ["w"]
    await rig.run()
    assert runtime.published["w"][-1].phase is Phase.SUCCEEDED
    assert sorted(runtime.asked("release")) == list(runtime.pods) == ["w[0].a", "w[1].b"]


async def test_a_workflow_with_an_observation_goes_on_before_those_that_only_wait(rig, runtime, monkeypatch):
    runtime.exit_code = None
    async with rig.controller() as workers:
        for name in "xyz":
            workers.admit(workflow("a", "b", name=name))
        await until(lambda: all(rig.events(e.PodObserved, name) for name in "xyz"))
    runtime.end("z[0].a")
    runtime.calls.clear()
    monkeypatch.setattr("tiphys.controller.service.workers.pool.STARTS_PER_BATCH", 1)
    monkeypatch.setattr("tiphys.controller.service.workers.pool.PAUSE_SECONDS", NEVER)
    async with rig.controller():
        await until(lambda: runtime.asked("create"))
    assert runtime.asked("create") == ["z[1].b"]
