"""The loop that both simulators share."""

import pytest

from tests.engine.simulator import START, admitted
from tiphys.controller.audit.whatif.virtual_time import VirtualTimeLoop
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.times import SECOND


class NoCluster(VirtualTimeLoop):
    def respond(self, decision):
        pass


@pytest.fixture
def loop():
    """A workflow that is suspended for a minute."""
    workflow = admitted("templates: [{name: main, suspend: {duration: 1m}}]")
    loop = NoCluster([e.Entry(1, START, workflow)])
    loop.decide(workflow)
    return loop


def test_timers_fire_without_help_from_a_subclass(loop):
    loop.run()
    assert (loop.state.phase, loop.now) == (Phase.SUCCEEDED, START + 60 * SECOND)


def test_things_happen_by_time_then_rank_and_never_in_the_past(loop):
    seen = []
    for name, delay, rank in [("later", 2, 0), ("high rank", 1, 9), ("low rank", 1, 0), ("overdue", -5, 0)]:
        loop.schedule(START + delay, rank, lambda name=name: seen.append((name, loop.now - START)))
    loop.run()
    assert seen == [("overdue", 0), ("low rank", 1), ("high rank", 1), ("later", 2)]


@pytest.mark.parametrize(("applies", "phase"), [(True, Phase.FAILED), (False, Phase.SUCCEEDED)])
def test_an_observation_comes_before_a_timer_unless_it_no_longer_applies(loop, applies, phase):
    loop.schedule(START + 60 * SECOND, 0, e.NodeEdited("w", Phase.FAILED), still_applies=lambda: applies)
    loop.run()
    assert loop.state.phase is phase
