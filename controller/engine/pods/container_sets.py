"""A `containerSet`'s members: a node for each, which only mirrors its container. The pod keeps them in order."""

import graphlib

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.nodes import create as nodes
from tiphys.controller.engine.pods.outcome import DELETED_MESSAGE
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import NodePosition
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.pods import Container, Pod
from tiphys.controller.model.state.workflow import Node

_WRAPPER_FAILED = 64


def start_members(ctx: DecisionContext, node: Node, members: dict[str, tuple[str, ...]]) -> None:
    try:
        order = list(graphlib.TopologicalSorter(members).static_order())
    except graphlib.CycleError as error:
        raise SpecError(f"containerSet.containers: the dependencies form a cycle: {error.args[1]}") from error
    if unknown := [name for name in order if name not in members]:
        raise SpecError(f"containerSet.containers: the dependency '{unknown[0]}' is not defined")
    for name in order:
        after = tuple(f"{node.name}.{each}" for each in members[name]) or (node.name,)
        position = NodePosition(node.name, node.name, after, workflow_template=node.position.workflow_template)
        nodes.start(
            ctx,
            Rule.SET_MEMBER,
            f"{node.name}.{name}",
            position,
            NodeType.CONTAINER,
            Phase.PENDING,
            template=node.template,
        )


def update_members(ctx: DecisionContext, node: Node, pod: Pod) -> None:
    for container in pod.containers:
        member = ctx.state.open_nodes.get(f"{node.name}.{container.name}")
        if member and member.parent is node and not container.waiting:
            ctx.change(Rule.SET_CONTAINER, member, *_outcome_of(container))


def _outcome_of(container: Container) -> tuple[Phase, str]:
    if (exit := container.exit) is None:
        return Phase.RUNNING, ""
    if not exit.code:
        return Phase.SUCCEEDED, ""
    message = f"{container.name}: {exit.reason} (exit code {exit.code}): {exit.message}"
    return Phase.ERROR if exit.code == _WRAPPER_FAILED else Phase.FAILED, message


def end_members(ctx: DecisionContext, rule: Rule, node: Node, phase: Phase, message: str) -> None:
    message = "container deleted" if message == DELETED_MESSAGE else message
    for member in node.members:
        if member.type is NodeType.CONTAINER and not member.finished:
            prior = member.prior_node if member.is_kept else None
            ctx.change(rule, member, prior.phase if prior else phase, prior.message if prior else message)
