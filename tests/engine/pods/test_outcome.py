"""What a pod's status means for its node."""

import pytest

from tiphys.controller.engine.pods.outcome import failure_of, outcome_of
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.pods import MAIN, WAIT, Container, Exit, Pod
from tiphys.controller.model.state.workflow import PodState


@pytest.mark.parametrize(
    ("name", "code", "phase"),
    [
        ("sidecar", 137, Phase.SUCCEEDED),
        ("sidecar", 143, Phase.SUCCEEDED),
        ("sidecar", 1, Phase.FAILED),
        (WAIT, 137, Phase.ERROR),
    ],
)
def test_a_killed_sidecar_does_not_fail_its_step_but_a_crashed_one_or_a_killed_helper_does(name, code, phase):
    pod = Pod("uid", "Failed", (Container(MAIN, exit=Exit(0)), Container(name, exit=Exit(code))))
    assert failure_of(pod, (MAIN,)).phase is phase


@pytest.mark.parametrize(
    ("pod_phase", "main", "sidecar", "outcome"),
    [
        ("Running", 0, 143, (Phase.SUCCEEDED, "")),
        ("Running", 0, 1, (Phase.SUCCEEDED, "")),
        ("Failed", 0, 137, (Phase.SUCCEEDED, "")),
        ("Failed", 3, 143, (Phase.FAILED, "main: Error (exit code 3)")),
    ],
)
def test_a_native_sidecar_that_was_stopped_is_not_blamed(pod_phase, main, sidecar, outcome):
    containers = Container("side", init=True, exit=Exit(sidecar, "Error")), Container(MAIN, exit=Exit(main, "Error"))
    found = outcome_of(PodState("w", 1, None, latest=Pod("uid", pod_phase, containers)))
    assert (found.phase, found.message) == outcome
