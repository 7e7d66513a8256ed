from tests.service.fake_runtime import HANG
from tests.service.rig import NEVER, until, workflow
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.phases import Phase
from tiphys.controller.service.runtime import RetryableError


async def test_changes_within_the_interval_make_one_status_and_the_last_does_not_wait(rig, runtime):
    await rig.run(workflow("a", "b", "c"), publish_interval=NEVER)
    assert [call.verb for call in runtime.calls] == ["create"] * 3 + ["publish"] + ["release"] * 3
    assert [status.phase for status in runtime.published["w"]] == [Phase.SUCCEEDED]


async def test_a_suspend_node_is_shown_at_once(rig, runtime):
    async with rig.controller(publish_interval=NEVER) as workers:
        workers.admit(workflow("a", template="gate"))
        await until(lambda: runtime.published["w"])
    assert "w[0].a" in [node.name for node in runtime.published["w"][0].nodes.values()]


async def test_a_stuck_status_holds_up_releases_and_no_pod(rig, runtime):
    runtime.exit_code = None
    runtime.fail("publish", "w", HANG)
    async with rig.controller() as workers:
        workers.admit(workflow("a", "b", "c"))
        await until(lambda: runtime.asked("publish") and runtime.pods)
        runtime.exit_code = 0
        runtime.end("w[0].a")
        await until(lambda: rig.events(e.WorkflowFinished))
    assert (len(runtime.pods), runtime.asked("release"), rig.unclosed()) == (3, [], ["w"])


async def test_a_status_that_fails_is_tried_again_and_its_pods_are_released_after(rig, runtime):
    runtime.fail("publish", "w", RetryableError(""), RetryableError("unavailable"))
    await rig.run(workflow("a"), publish_interval=NEVER)
    assert [call.verb for call in runtime.calls] == ["create", "publish", "publish", "publish", "release"]


async def test_a_status_that_was_overwritten_is_published_again(rig, runtime):
    async with rig.controller() as workers:
        worker = workers.admit(workflow("a", template="gate"))
        await until(lambda: runtime.published["w"])
        before = len(runtime.published["w"])
        worker.publish_again()
        await until(lambda: len(runtime.published["w"]) > before)
    assert runtime.published["w"][-1] == runtime.published["w"][0]


async def test_a_time_to_live_starts_when_the_end_is_shown(rig):
    rig.runtime.fail("publish", "w", HANG)
    async with rig.controller(NEVER) as workers:
        workers.admit(workflow("a", ttlStrategy={"secondsAfterSuccess": 5}))
        await until(lambda: rig.runtime.asked("publish"))
    rig.now += 60_000
    await rig.run()
    assert rig.runtime.deletions == {"w": rig.now + 5000}
