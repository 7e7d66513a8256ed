"""Finding the node whose failure became the workflow's."""

import re
from functools import cached_property

from tiphys.controller.engine.causes.cause import Kind
from tiphys.controller.engine.causes.data_flow import DataFlow
from tiphys.controller.engine.causes.messages import Halt, halt_of
from tiphys.controller.engine.causes.waits import wait_of
from tiphys.controller.engine.nodes.create import invalid_hook
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.names import EXIT_HOOK, hook_name
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.state.workflow import Node, State

_NAMED_CHILD = re.compile(r"child '([^']*)' failed")


class Failures:
    """Follows the failures of one workflow down to where they began."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.data_flow = DataFlow(state)

    @cached_property
    def root(self) -> Node | None:
        """Of a workflow that has failed, or is bound to. None if it is the workflow's own failure."""
        if (top := self._top()) is None:
            return None
        found = self.deepest(top)
        # Those that are halted together end in any order, and a step that had failed before may have been tolerated.
        was_stopped = self._state.controls.shutdown and self._was_cut_short(top)
        halt = Halt.SHUTDOWN if was_stopped else halt_of(found)
        if halt is Halt.SHUTDOWN or (halt is Halt.DEADLINE and found.rule != Rule.POD_MAX_DURATION):
            halted = [node for node in self._halted(halt) if node.in_exit_handler == top.in_exit_handler]
            return max(halted, key=self._how_stuck, default=found)
        return found

    def deepest(self, node: Node) -> Node:
        while culprit := self.culprit(node):
            node = culprit
        return node

    def culprit(self, node: Node) -> Node | None:
        """The member whose failure is this node's. Of several, the first that nothing provided for."""
        if self._state.recorded:
            return _inferred_culprit(node)
        culprits = [self._state.nodes[name] for name in node.culprits]
        unforeseen = [each for each in culprits if not self.data_flow.is_provided_for(each)] if culprits[1:] else []
        return min(unforeseen or culprits, key=lambda each: self._order.get(each, len(self._order)), default=None)

    @cached_property
    def _order(self) -> dict[Node, int]:
        return {node: index for index, node in enumerate(self._state.failed_nodes)}

    def _top(self) -> Node | None:
        if (root := self._state.root) is None:
            return None
        exit_handler = self._state.nodes.get(hook_name(root.name, EXIT_HOOK))
        broken = None if root.failed and self._state.controls.shutdown else invalid_hook([root])
        return next((node for node in (broken, root, exit_handler) if node and node.failed), None)

    def _was_cut_short(self, top: Node) -> bool:
        return any(node.in_exit_handler == top.in_exit_handler for node in self._halted(Halt.SHUTDOWN))

    def _halted(self, halt: Halt) -> list[Node]:
        nodes = (node for node in self._state.nodes.values() if halt_of(node) is halt)
        return [node for node in nodes if node.type is NodeType.POD or not (node.members or _is_container(node))]

    def _how_stuck(self, node: Node) -> tuple[bool, bool, int]:
        """A wait for a lock says less than what its holder is stuck on. A daemon is meant to run for long."""
        wait = wait_of(self._state, node)
        is_blocked = wait.finding.kind not in (Kind.TIMEOUT, Kind.LOCK) and 2 * wait.duration >= self._longest_run
        return node.ip is None, is_blocked, wait.duration

    @cached_property
    def _longest_run(self) -> int:
        halted = (node for node in self._state.nodes.values() if halt_of(node) and node.pod and node.ip is None)
        return max((wait_of(self._state, node).duration for node in halted), default=0)


def _is_container(node: Node) -> bool:
    return node.type is NodeType.CONTAINER


def _inferred_culprit(node: Node) -> Node | None:
    """Argo does not always say. It is always a node that was added later than this one, so that a path ends."""
    if not node.failed:
        return None
    if node.type is NodeType.RETRY and node.members:
        return max(node.members, key=lambda attempt: attempt.position.index or 0)
    failed = [member for member in node.members if member.failed]
    named = _NAMED_CHILD.search(node.message)
    blamed = [member for member in failed if named and member.id == named[1]]
    # A failure that the workflow continued after is the less likely cause.
    return min(blamed or failed, key=lambda each: (_had_dependants_run(each), each.finished_at or 0), default=None)


def _had_dependants_run(node: Node) -> bool:
    last = node.members[-1] if node.type is NodeType.RETRY and node.members else node
    dependants = (child for child in last.children if child.parent is node.parent and not child.position.hook)
    return any(child.phase is not Phase.OMITTED for child in dependants)
