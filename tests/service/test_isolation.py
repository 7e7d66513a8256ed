"""One workflow that breaks does not stop another."""

import pytest
from msgspec.structs import replace

from controller.model.phases import Phase
from tests.service.fake_runtime import HANG
from tests.service.rig import workflow


@pytest.mark.parametrize(("verb", "subject"), [("create", "bad[0].a"), ("publish", "bad"), ("release", "bad[0].a")])
async def test_a_fault_in_an_effect_sets_one_workflow_aside_until_the_next_start(rig, runtime, caplog, verb, subject):
    runtime.fail(verb, subject, RuntimeError("unforeseen"))
    async with rig.controller() as workers:
        for worker in [workers.admit(workflow("a", name="bad")), workers.admit(workflow("a", "b"))]:
            await worker.done.wait()
        assert list(workers.running) == ["uid-of-bad"]
    assert (rig.state().phase, rig.unclosed()) == (Phase.SUCCEEDED, ["bad"])
    assert "ns/bad is set aside" in caplog.text and "unforeseen" in caplog.text
    await rig.run()
    assert (rig.state("bad").phase, rig.unclosed()) == (Phase.SUCCEEDED, [])


async def test_a_fault_in_the_engine_ends_one_workflow_in_error(rig, runtime):
    await rig.run(replace(workflow("a", name="bad"), spec={"templates": 7}), workflow("a"))
    status = runtime.published["bad"][-1]
    assert status.phase is Phase.ERROR and status.message.startswith("internal error in Tiphys")
    assert (rig.state().phase, rig.unclosed()) == (Phase.SUCCEEDED, [])


async def test_effects_that_hang_hold_up_no_other_workflow(rig, runtime):
    runtime.fail("create", "stuck[0].a", HANG)
    runtime.fail("publish", "stuck", HANG)
    async with rig.controller() as workers:
        workers.admit(workflow("a", name="stuck"))
        await workers.admit(workflow("a", "b")).done.wait()
    assert (rig.state().phase, rig.unclosed()) == (Phase.SUCCEEDED, ["stuck"])
