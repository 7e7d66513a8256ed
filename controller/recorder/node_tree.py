"""Rebuilding the tree of Argo's nodes.

A status has edges that mean "runs next". What contains what shows only in the nodes' names.
"""

import graphlib
import re

from tiphys.controller.model.events.recorded import NodeSeen
from tiphys.controller.model.events.values import WORKFLOW, NodePosition
from tiphys.controller.model.names import EXIT_HOOK
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.state.fold_recorded import recorded_of
from tiphys.controller.model.state.workflow import State

_ATTEMPT = re.compile(r"\((\d{1,9})\)\Z")
_GROUP = re.compile(r"\[(\d{1,9})\]\Z")
_ITEM = re.compile(r"\(\d+:[^()]*\)\Z")  # Argo strips the parentheses from an item's text.


def position_of(state: State, seen: NodeSeen) -> NodePosition:
    """Whatever contains the node must be in the state already."""
    name = seen.node
    enclosing = recorded_of(state).by_id.get(seen.boundary_id or "")
    boundary = enclosing.name if enclosing else WORKFLOW
    if (attempt := _ATTEMPT.search(name)) and _is(state, retry := name[: attempt.start()], NodeType.RETRY):
        return NodePosition(retry, boundary, step=state.nodes[retry].position.step, index=int(attempt[1]))
    if seen.type is NodeType.STEP_GROUP and (group := _GROUP.search(name)):
        return NodePosition(boundary, boundary, index=int(group[1]))
    loop = _ITEM.sub("", name)
    owner, _, step = loop.rpartition(".")
    is_exit_hook = step == "onExit"
    subject = owner if is_exit_hook else owner.removesuffix(".hooks")
    hook = EXIT_HOOK if is_exit_hook else step
    is_step = owner == boundary or _is(state, owner, NodeType.STEP_GROUP)  # Whatever it is called.
    if not is_step and (is_exit_hook or subject != owner) and subject in state.nodes:
        return NodePosition(state.nodes[subject].position.parent, boundary, hook=hook, hook_of=subject)
    if _is(state, loop, NodeType.TASK_GROUP):
        return NodePosition(loop, boundary, step=step)
    parent = owner if _is(state, owner, NodeType.STEP_GROUP) else boundary
    return NodePosition(parent, boundary, step=step if parent else "")


def _is(state: State, name: str, type: NodeType) -> bool:
    return name in state.nodes and state.nodes[name].type is type


def in_order_of_start(new: list[NodeSeen]) -> list[NodeSeen]:
    """Each after those that lead to it. Argo's times are whole seconds, and `argo retry` resets some."""
    by_id = {seen.id: seen for seen in sorted(new, key=lambda seen: (len(seen.node), seen.node))}
    ids = {seen.node: seen.id for seen in new}
    earlier = {
        id: [seen.boundary_id, ids.get(seen.node.removesuffix(".onExit")) if seen.node.endswith(".onExit") else None]
        for id, seen in by_id.items()
    }
    for id, seen in by_id.items():
        for child in seen.children or ():
            earlier.get(child, []).append(id)
    graph = {id: [each for each in before if each in by_id] for id, before in earlier.items()}
    starts: dict[str | None, int] = {}
    try:
        for id in graphlib.TopologicalSorter(graph).static_order():
            starts[id] = max([by_id[id].started or 0, *(starts[each] for each in graph[id])])
    except graphlib.CycleError:
        return list(by_id.values())
    return [by_id[id] for id in sorted(starts, key=starts.__getitem__)]
