"""What an unfinished node is said to wait for."""

import pytest

from tests.audit.explain.helpers import printed
from tests.engine.simulator import admitted, play


@pytest.mark.parametrize(
    ("world", "said"),
    [
        ({"w": "deaf; run"}, ["w will end as Failed once its pod has stopped", "had not stopped in time"]),
        ({"w": "deaf; run; wait 50; resist frozen"}, ["Tiphys keeps trying", "was answered: frozen"]),
        ({"w": "deaf; run", "workflow": "wait 1; delete"}, ["will end in Error, and is waiting for w to stop"]),
    ],
)
def test_a_stop_that_has_yet_to_happen_says_what_it_waits_for(world, said):
    text = printed(play(admitted("{entrypoint: save, activeDeadlineSeconds: 2, templates: []}"), world).log, "")
    assert [each for each in said if each not in text] == []
