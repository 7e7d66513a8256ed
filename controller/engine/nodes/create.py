"""Starting a node, and the names and edges that Argo would give it."""

import itertools
import re

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.model import names
from tiphys.controller.model.artifacts import Artifact
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import NodePosition, Outputs, Value
from tiphys.controller.model.events.workflow import NodeStarted
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.state.workflow import Node, State

_SEPARATOR = re.compile(r"^(\[\d+\])?\.")


def free_id(state: State, name: str) -> str:
    """Argo's id, unless another node has it: among 50,000 nodes, two 32-bit hashes may well be equal."""
    candidates = (names.node_id(state.workflow.name, name + "#" * clashes) for clashes in itertools.count())
    return next(candidate for candidate in candidates if candidate not in state.ids)


def start(
    ctx: DecisionContext,
    rule: Rule,
    name: str,
    position: NodePosition,
    type: NodeType,
    phase: Phase = Phase.RUNNING,
    *,
    node_id: str = "",
    template: str = "",
    message: str = "",
    display_name: str = "",
    inputs: tuple[Value, ...] = (),
    outputs: Outputs | None = None,
    artifacts: tuple[Artifact, ...] = (),
) -> Node:
    shown = display_name or (_SEPARATOR.sub("", name.removeprefix(position.boundary)) if position.boundary else name)
    node_id = node_id or free_id(ctx.state, name)
    started = NodeStarted(name, node_id, type, phase, position, shown, template, message, inputs, outputs, artifacts)
    ctx.emit_cause(rule, started)
    return ctx.state.nodes[name]


def skip(
    ctx: DecisionContext, rule: Rule, name: str, position: NodePosition, template: str, phase: Phase, message: str
) -> None:
    """Create the node of a step that is not going to run."""
    start(ctx, rule, name, position, NodeType.SKIPPED, phase, template=template, message=message)


def outbound(state: State, nodes: list[Node]) -> tuple[str, ...]:
    """The nodes from which Argo draws the edges to whatever follows `nodes`."""
    return tuple(dict.fromkeys(last.name for node in nodes for last in _outbound(state, node)))


def _outbound(state: State, node: Node) -> list[Node]:
    if node.type is NodeType.RETRY:
        return _own_children(node)[-1:] or [node]
    if node.type is NodeType.POD:
        if not (node.members and node.template):  # Only a container set has members. Argo overlooks an inline one.
            return [node]
        containers = [last for last in node.members if not any(each.parent is node for each in last.children)]
        return containers + [last for hook in node.hooks for last in _outbound(state, hook)]
    inner = _own_children(node) if node.type is NodeType.TASK_GROUP else [state.nodes[n] for n in node.outbound]
    return [last for each in inner for last in _outbound(state, each)] or [node]


def _own_children(node: Node) -> list[Node]:
    return [child for child in node.children if child.parent is node or child.position.hook_of == node.name]


def could_not_start(node: Node) -> bool:
    """Whether it ended in Error before anything ran, or over its own outputs. Only its message says what is wrong."""
    if node.type in (NodeType.STEPS, NodeType.DAG):
        return node.phase is Phase.ERROR and not node.culprits
    if node.type is NodeType.RETRY and node.members:
        return node.phase is Phase.ERROR and could_not_start(node.members[-1])
    began = (
        (node.members and node.type is not NodeType.POD)
        or (node.pod and (node.pod.latest or node.pod.gone))
        or (node.resource_action and node.resource_action.targets)
        or node.host
        or (node.type is NodeType.CONTAINER and node.parent and not could_not_start(node.parent))
        or (node.type is NodeType.SUSPEND and (node.is_kept or node.rule == Rule.SUSPEND_EDITED))
    )
    return node.phase is Phase.ERROR and not began and not (node.prior_node and node.prior_node.phase is Phase.RUNNING)


def invalid_hook(nodes: list[Node]) -> Node | None:
    """A hook that fails changes nothing, but one that cannot be evaluated or started is the author's error."""
    return next((hook for node in nodes for hook in node.hooks if could_not_start(hook)), None)
