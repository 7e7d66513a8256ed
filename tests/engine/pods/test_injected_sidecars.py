"""A step does not wait for a sidecar that a webhook injected."""

import pytest

from tests.engine.simulator import simulate
from tiphys.controller.model.events.workflow import PodStopRequested


@pytest.mark.parametrize(("code", "phase"), [(0, "Succeeded"), (3, "Failed")])
def test_a_step_ends_with_its_own_container_and_the_injected_one_is_stopped(code, phase):
    run = simulate("templates: [{name: main, container: {image: i}}]", {"w": f"run; inject proxy; end main {code}"})
    assert (run.state.phase, run.state.root.outputs.exit_code) == (phase, str(code))
    assert any(isinstance(entry.event, PodStopRequested) for entry in run.log)
