"""What a pod's status means for its node."""

import pytest

from tiphys.controller.engine.pods.outcome import failure_of
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.pods import MAIN, WAIT, Container, Exit, Pod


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
