"""Each node's phases over time."""

import pytest

from tests.audit.report import incidents
from tests.audit.report.incidents import recorded
from tiphys.controller.audit.report.timeline import QUEUED, WorkflowTimeline
from tiphys.controller.model.state.fold import evolve, initial


def shown_at(timelines, seq):
    return {
        name: [(change.phase, change.message) for change in run.changes if change.seq <= seq][-1]
        for name, node_timeline in timelines.items()
        for run in node_timeline.runs
        if run.changes[0].seq <= seq < (run.wiped or seq + 1)
    }


@pytest.mark.parametrize(
    "make",
    [incidents.nightly, incidents.retried, recorded, lambda: incidents.fan_out(20), lambda: incidents.nested(27)],
)
def test_the_slider_agrees_with_replay_at_every_event(make):
    log = make()
    timelines, state = WorkflowTimeline(log).nodes, initial(log[0])
    for entry in log[1:]:
        evolve(state, entry)
        nodes = {name: (node.phase, node.message) for name, node in state.nodes.items()}
        assert shown_at(timelines, entry.seq) == dict.fromkeys(state.queued, (QUEUED, "")) | nodes
