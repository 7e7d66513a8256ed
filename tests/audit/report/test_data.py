import pytest

from tests.audit.report import incidents
from tests.audit.report.incidents import run_of, step, stored
from tests.engine.simulator import START, admitted
from tiphys.controller.audit.explain.select_explainer import explainer_for
from tiphys.controller.audit.report.data import report_of
from tiphys.controller.audit.report.graph import Nesting
from tiphys.controller.audit.report.timeline import QUEUED, Tracker
from tiphys.controller.model.events import recorded as r
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import NodePosition
from tiphys.controller.model.names import RECORDER_ORIGIN
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.state.fold import evolve, initial


def recorded():
    """Argo runs `b` after `a`, and again after `argo retry`. The edge is seen after the node that it leads to."""

    def new(name, type=NodeType.POD):
        position = NodePosition() if name == "w" else NodePosition("w", "w")
        return r.NodeSeen(name, name, type, Phase.RUNNING, position=position)

    events = [
        *(admitted({"templates": []}), r.WorkflowSeen(Phase.RUNNING, started=START), new("w", NodeType.DAG)),
        *(new("w.a"), r.NodeSeen("w.a", phase=Phase.SUCCEEDED, finished=START + 4000)),
        *(new("w.b"), r.NodeSeen("w.b", phase=Phase.FAILED, message="broke", finished=START + 6000)),
        *(r.NodesWiped(("w.b",)), new("w.b"), r.NodeSeen("w.a", children=("w.b",))),
    ]
    return [e.Entry(seq, START + (seq - 1) * 1000, event) for seq, event in enumerate(events, 1)]


def shown_at(tracks, seq):
    return {
        name: [(change.phase, change.message) for change in life.changes if change.seq <= seq][-1]
        for name, track in tracks.items()
        for life in track.lives
        if life.changes[0].seq <= seq < (life.wiped or seq + 1)
    }


@pytest.mark.parametrize(
    "make",
    [incidents.nightly, incidents.retried, recorded, lambda: incidents.fan_out(20), lambda: incidents.nested(27)],
)
def test_the_slider_agrees_with_replay_at_every_event(make):
    log = make()
    tracks, state = Tracker(log).tracks, initial(log[0])
    for entry in log[1:]:
        evolve(state, entry)
        nodes = {name: (node.phase, node.message) for name, node in state.nodes.items()}
        assert shown_at(tracks, entry.seq) == dict.fromkeys(state.queued, (QUEUED, "")) | nodes


def drawing(log):
    tracks = Tracker(log).tracks
    nesting = Nesting(tracks)
    return {name: (nesting.box(name), nesting.after(name)) for name in tracks if not nesting.stand_in(name)}


def test_one_arrow_leaves_a_loop_and_a_lone_step_needs_no_group():
    steps = [[step("a", onExit="work")], [step("each", withSequence={"count": 2})], [step("z", "retried")]]
    assert drawing(run_of({"steps": steps}, {"*z(0)": "run; exit 1"}, onExit="work")) == {
        "w": ("", []),
        "w[0].a": ("w", []),
        "w[0].a.onExit": ("w", ["w[0].a"]),
        "w[1]": ("w", ["w[0].a"]),
        "w[1].each(0:0)": ("w[1]", []),
        "w[1].each(1:1)": ("w[1]", []),
        "w[2].z": ("w", ["w[1]"]),
        "w[2].z(0)": ("w[2].z", []),
        "w[2].z(1)": ("w[2].z", ["w[2].z(0)"]),
        "w.onExit": ("", ["w"]),
    }


def test_a_recorded_edge_may_come_late():
    assert drawing(recorded())["w.b"] == ("w", ["w.a"])


def test_every_node_carries_the_explanation_that_explain_gives(tmp_path):
    history = stored(tmp_path / "log.db", incidents.nightly())
    report, explainer = report_of(history), explainer_for(history)
    assert report.nodes[report.root_cause].name == "nightly-orders.load(1)"
    for node in report.nodes:
        shown, given = node.lives[0].explanation, explainer.explain(node.name)
        assert shown.headline == given.headline
        assert [report.links[index] for index in shown.chain + shown.notes] == [*given.chain, *given.notes]


def test_a_wiped_attempt_keeps_its_own_explanation(tmp_path):
    report = report_of(stored(tmp_path / "log.db", incidents.retried()))
    before, after = next(node.lives for node in report.nodes if node.name == "w.b")
    assert report.events[before.wiped - 1].kind == "WorkflowRetried"
    assert (before.changes[-1].phase, after.changes[-1].phase) == ("Failed", "Succeeded")
    assert all(report.links[index].seq < before.wiped for index in before.explanation.chain)
    assert report.links[after.explanation.chain[0]].seq > before.wiped


def test_a_recorded_workflow_has_a_report(tmp_path):
    report = report_of(stored(tmp_path / "log.db", recorded(), RECORDER_ORIGIN))
    before, after = next(node.lives for node in report.nodes if node.name == "w.b")
    assert "broke" in " ".join(report.links[index].text for index in before.explanation.chain)
    assert (before.wiped, after.changes[-1].phase) == (8, "Running")


def test_what_is_no_plain_step_says_so_and_a_set_holds_its_containers(tmp_path):
    report = report_of(stored(tmp_path / "log.db", incidents.varied()))
    badges = {node.label: node.badge for node in report.nodes if node.badge}
    assert badges == {"db": "daemon", "ping": "HTTP", "deps": "cached", "build": "Container", "test": "Container"}
    last = next(node for node in report.nodes if node.label == "test")
    assert [report.nodes[index].label for index in (last.box, *last.after)] == ["ci", "build"]
