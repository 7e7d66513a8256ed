"""The boxes and arrows of the graph."""

from tests.audit.report.incidents import recorded, run_of, step
from tiphys.controller.audit.report.graph import NestedGraph
from tiphys.controller.audit.report.timeline import WorkflowTimeline


def drawing(log):
    timelines = WorkflowTimeline(log).nodes
    graph = NestedGraph(timelines)
    return {name: (graph.box(name), graph.after(name)) for name in timelines if not graph.drawn_as(name)}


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
