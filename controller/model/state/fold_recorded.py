"""Applying the events of a recorded stream, which say what another controller did."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import asdict, replace

from tiphys.controller.model.events.recorded import (
    NO_NODE,
    NO_WORKFLOW,
    NodeSeen,
    NodesWiped,
    PodRemoved,
    PodSeen,
    Seen,
    WorkflowSeen,
)
from tiphys.controller.model.events.values import NodePosition
from tiphys.controller.model.events.workflow import Event
from tiphys.controller.model.names import EXIT_HOOK
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.state.workflow import Node, PodState, State


@dataclass(slots=True, eq=False)
class Recorded:
    """Argo's status, with every field given, and what waits for a node that it does not show yet."""

    workflow: WorkflowSeen = field(default_factory=lambda: NO_WORKFLOW)
    nodes: dict[str, NodeSeen] = field(default_factory=dict)  # By name.
    by_id: dict[str, Node] = field(default_factory=dict)
    edges_to: dict[str, list[str]] = field(default_factory=dict)  # The names of those that list each id as a child.
    pods: dict[str, tuple[str, PodState]] = field(default_factory=dict)  # By UID, each with its node.
    newest_pod: dict[str, PodState] = field(default_factory=dict)  # By node.


def recorded_of(state: State) -> Recorded:
    if state.recorded is None:
        state.recorded = Recorded()
    recorded: Recorded = state.recorded
    return recorded


def _with_changes(before: Seen, change: Seen) -> Seen:
    return replace(before, **{name: value for name, value in asdict(change).items() if value is not None})


def _workflow_seen(state: State, event: WorkflowSeen) -> None:
    recorded = recorded_of(state)
    seen = recorded.workflow = _with_changes(recorded.workflow, event)
    state.phase, state.message = seen.phase or Phase.PENDING, seen.message or ""
    state.started, state.finished_at = seen.started or None, seen.finished or None
    if event.outputs:
        state.global_outputs = {value.name: value.value or "" for value in event.outputs.parameters}
    if event.spec:
        state.workflow = replace(state.workflow, spec=event.spec, written=state.workflow.written or state.workflow.spec)
    if event.hidden is not None:
        state.workflow = replace(state.workflow, warnings=(event.hidden,) if event.hidden else ())


def _node_seen(state: State, event: NodeSeen) -> None:
    recorded = recorded_of(state)
    before = recorded.nodes.get(event.node, NO_NODE)
    seen = recorded.nodes[event.node] = _with_changes(before, event)
    node = state.nodes.get(event.node) or _added(state, seen)
    node.type, node.phase, node.message = seen.type or node.type, seen.phase or node.phase, seen.message or ""
    node.display_name = seen.display_name or node.name
    node.template = seen.template or seen.template_ref or ""
    node.started, node.finished_at = seen.started or node.started, seen.finished or None
    node.inputs, node.outputs = seen.inputs or (), None if seen.outputs == NO_NODE.outputs else seen.outputs
    if event.children is not None:
        had = before.children or ()
        seen.children = had[: event.children_kept] + event.children
        _unlink(recorded, node, had[event.children_kept :])
        _link(recorded, node, event.children)
    if node.finished:
        state.open_nodes.pop(node.name, None)
    else:
        state.open_nodes[node.name] = node


def _added(state: State, seen: NodeSeen) -> Node:
    recorded = recorded_of(state)
    id = seen.id or ""
    position = replace(seen.position or NodePosition(), after=tuple(recorded.edges_to.get(id, ())))
    parent, boundary = state.nodes.get(position.parent), state.nodes.get(position.boundary)
    node = Node(
        name=seen.node,
        id=id,
        type=NodeType.POD,
        phase=Phase.PENDING,
        position=position,
        display_name="",
        template="",
        message="",
        inputs=(),
        outputs=None,
        started=state.time,
        parent=parent,
        boundary=boundary,
        depth=boundary.depth + 1 if boundary else 0,
        in_exit_handler=position.hook == EXIT_HOOK or (parent is not None and parent.in_exit_handler),
        pod=recorded.newest_pod.get(seen.node),
    )
    state.nodes[node.name] = recorded.by_id[id] = node
    for earlier in position.after:
        state.nodes[earlier].children.append(node)
    if parent and not position.hook:
        parent.members.append(node)
    return node


def _link(recorded: Recorded, node: Node, ids: tuple[str, ...]) -> None:
    for id in ids:
        recorded.edges_to.setdefault(id, []).append(node.name)
        if child := recorded.by_id.get(id):
            node.children.append(child)
            child.position = replace(child.position, after=(*child.position.after, node.name))


def _unlink(recorded: Recorded, node: Node, ids: tuple[str, ...]) -> None:
    for id in ids:
        recorded.edges_to[id].remove(node.name)
        if child := recorded.by_id.get(id):
            child.position = replace(child.position, after=tuple(recorded.edges_to[id]))
    if dropped := set(ids):
        node.children = [child for child in node.children if child.id not in dropped]


def _nodes_wiped(state: State, event: NodesWiped) -> None:
    recorded = recorded_of(state)
    for name in event.nodes:
        node = state.nodes.pop(name)
        _unlink(recorded, node, recorded.nodes.pop(name).children or ())
        del recorded.by_id[node.id]
        state.open_nodes.pop(name, None)
        if node.pod and node.pod.latest and (node.pod.gone or node.pod.latest.ended):  # Else it is the next node's.
            del recorded.newest_pod[name]
    for node in state.nodes.values():
        _forget_wiped(state, node)


def _forget_wiped(state: State, node: Node) -> None:
    node.children = [child for child in node.children if child.name in state.nodes]
    node.members = [member for member in node.members if member.name in state.nodes]
    position = node.position
    if any(name and name not in state.nodes for name in (position.parent, position.boundary, position.hook_of)):
        node.position, node.parent, node.boundary = NodePosition(after=position.after, step=position.step), None, None


def _pod_seen(state: State, event: PodSeen) -> None:
    recorded = recorded_of(state)
    if event.pod.uid not in recorded.pods:
        recorded.newest_pod[event.node] = new = PodState(event.name, state.version, None, requested_at=state.time)
        recorded.pods[event.pod.uid] = event.node, new
        if node := state.nodes.get(event.node):
            node.pod = new
    _, pod = recorded.pods[event.pod.uid]
    before = pod.latest or event.pod
    spoke = event.pod if event.pod.last_output else before
    conditions = event.pod.host_conditions or before.host_conditions
    pod.note(
        replace(event.pod, last_output=spoke.last_output, output_of=spoke.output_of, host_conditions=conditions),
        state.time,
    )


def _pod_removed(state: State, event: PodRemoved) -> None:
    recorded_of(state).pods[event.uid][1].gone = True


EVOLVE: dict[type[Event], Callable[[State, Any], None]] = {
    WorkflowSeen: _workflow_seen,
    NodeSeen: _node_seen,
    NodesWiped: _nodes_wiped,
    PodSeen: _pod_seen,
    PodRemoved: _pod_removed,
}
