"""What the fold derives from events, for our own streams and for recorded ones."""

from msgspec.structs import replace

from tests.engine.simulator import START, admitted, simulate
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.recorded import NodeSeen, NodesWiped, PodRemoved, PodSeen, WorkflowSeen
from tiphys.controller.model.events.values import NodePosition, Outputs, Value
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.pods import Pod
from tiphys.controller.model.state.fold import fold

TWO_STEPS = "templates: [{name: main, steps: [[{name: a, template: work}, {name: b, template: work}]]}]"


def recorded(*events):
    return fold(e.Entry(seq, START, event) for seq, event in enumerate([admitted(TWO_STEPS), *events], 1))


def test_resources_duration_adds_up_through_the_enclosing_nodes():
    log = simulate(TWO_STEPS).log
    for entry in log:
        if isinstance(entry.event, e.PodObserved):
            entry.event.pod = replace(entry.event.pod, usage={"cpu": 3})
    assert fold(log).root.usage == {"cpu": 6}


def test_a_recorded_workflow_keeps_its_own_spec_beside_the_joined_one():
    state = recorded(WorkflowSeen(spec={"entrypoint": "one"}), WorkflowSeen(spec={"entrypoint": "two"}))
    assert state.workflow.spec == {"entrypoint": "two"}
    assert state.workflow.written == admitted(TWO_STEPS).spec


def test_recorded_outputs_stand_until_they_change_and_a_warning_until_it_is_lifted():
    first = WorkflowSeen(outputs=Outputs((Value("p", "v"),)), hidden="its nodes are offloaded")
    assert recorded(first, WorkflowSeen(message="m")).workflow.warnings == ("its nodes are offloaded",)
    state = recorded(first, WorkflowSeen(hidden=""))
    assert (state.global_outputs, state.workflow.warnings) == ({"p": "v"}, ())


def test_a_recorded_node_outlives_its_wiped_parent():
    child = NodeSeen("w.a", "2", NodeType.POD, position=NodePosition("w", "w", step="a"))
    node = recorded(NodeSeen("w", "1", NodeType.DAG), child, NodesWiped(("w",))).nodes["w.a"]
    assert (node.parent, node.boundary, node.position) == (None, None, NodePosition(step="a"))


def test_a_recorded_pod_keeps_its_last_status_from_before_its_deletion():
    running, deleted = Pod("uid", "Running"), Pod("uid", "Failed", deletion_grace=30)
    pod = recorded(NodeSeen("w", "1", NodeType.POD), PodSeen("w", "w", running), PodSeen("w", "w", deleted)).root.pod
    assert (pod.before_deletion, pod.latest) == (running, deleted)


def test_recorded_edges_may_come_before_their_nodes_and_may_be_dropped():
    events = [NodeSeen("w", "1", NodeType.DAG, children=("2", "3")), NodeSeen("w.a", "2"), NodeSeen("w.b", "3")]
    assert [child.name for child in recorded(*events).root.children] == ["w.a", "w.b"]
    state = recorded(*events, NodeSeen("w", children=(), children_kept=1))
    assert [child.name for child in state.root.children] == ["w.a"]
    assert state.nodes["w.b"].position.after == ()


def test_a_recorded_pod_may_come_before_its_node_and_is_not_passed_on_to_a_retry():
    events = [PodSeen("w", "w", Pod("uid", "Running")), NodeSeen("w", "1"), PodRemoved("w", "w", "uid")]
    assert recorded(*events).root.pod.gone
    assert recorded(*events, NodesWiped(("w",)), NodeSeen("w", "1")).root.pod is None
