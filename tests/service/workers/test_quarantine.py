"""One workflow that breaks does not stop another."""

import pytest
from msgspec.structs import replace

from tests.service.fake_runtime import HANG
from tests.service.rig import workflow
from tiphys.controller.model.phases import Phase


@pytest.mark.parametrize(
    ("verb", "subject", "outcome"),
    [("create", "bad[0].a", Phase.ERROR), ("publish", "bad", Phase.ERROR), ("release", "bad[0].a", Phase.SUCCEEDED)],
)
async def test_a_fault_in_an_effect_ends_one_workflow_unless_it_has_ended(rig, runtime, caplog, verb, subject, outcome):
    runtime.exit_code = None if verb == "publish" else 0
    runtime.fail(verb, subject, RuntimeError("unforeseen"))
    async with rig.controller() as workers:
        await workers.admit(workflow("a", name="bad")).done.wait()
        runtime.exit_code = 0
        await workers.admit(workflow("a", "b")).done.wait()
        assert not workers.running
    assert (rig.state().phase, rig.unclosed()) == (Phase.SUCCEEDED, [])
    assert rig.state("bad").phase is runtime.published["bad"][-1].phase is outcome
    assert "bad[0].a" in runtime.asked("release")
    assert "ns/bad is set aside" in caplog.text and "unforeseen" in caplog.text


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
