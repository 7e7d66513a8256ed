"""An estimate of the memory that one workflow takes, kept up to date event by event. No rule reads it."""

from typing import Any

from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.locks import LocksAwaited
from tiphys.controller.model.events.metrics import MetricEmitted
from tiphys.controller.model.json_size import size_of
from tiphys.controller.model.phases import UNFINISHED
from tiphys.controller.model.state.workflow import Node, State

_NODE_BYTES = 2000  # Its object, its entries in the indexes, its part of a status, and the events that may end it.
SPEC_COPIES = 3  # As written, as parsed, and the rules' indexes.
_NODE_COPIES = 2  # In the state, and in a status.

# The state keeps one of these for a node, and the next replaces it.
_REPLACING = frozenset({e.CallQueued, e.PodRequested, e.PodObserved, e.ResourceObserved, LocksAwaited})
_NOT_KEPT = frozenset(
    {
        e.CallDropped,
        e.NodeEdited,
        e.PodGone,
        e.PodRefused,
        e.PodStopRequested,
        e.ResourceJudged,
        e.ResourceRefused,
        e.TimerFired,
        e.TimerSet,
        e.WorkflowEdited,
        e.WorkflowPostponed,
    }
)


class MemoryUse:
    """The estimated bytes that one workflow holds. Give `count` every event, or call `recount` after a replay."""

    def __init__(self) -> None:
        self.kept = 0  # By the state.
        self.uncommitted = 0  # By events and their records, until whoever commits them sets this to 0.
        self._replaceable: dict[str, int] = {}  # By unfinished node.

    def count(self, event: Any, length: int, size: int) -> None:
        """`length` is that of its JSON, and `size` what that takes decoded."""
        kind = type(event)
        self.uncommitted += 2 * length
        if kind is e.NodeStarted:
            self.kept += _NODE_BYTES + size + length - self._replaceable.pop(event.node, 0)
        elif kind in _REPLACING:
            self._replace(event.call.node if kind is e.CallQueued else event.node, size)
        elif kind is e.NodeChanged and event.phase not in UNFINISHED:
            self.kept += size + length
            self._replaceable.pop(event.node, None)  # Its pod stays as it was last seen.
        elif kind is e.ConditionEvaluated and event.subject.startswith("hooks."):
            self._replace(f"{event.node}\n{event.subject}", size)
        elif kind in _NOT_KEPT or kind in (e.NodeChanged, e.ConditionEvaluated):
            self.uncommitted += size
        elif kind is not MetricEmitted or event.since is not None:
            self.kept += size

    def _replace(self, node: str, size: int) -> None:
        self.kept += size - self._replaceable.get(node, 0)
        self._replaceable[node] = size

    def recount(self, state: State) -> None:
        """For a state whose events were not counted."""
        self._replaceable = {}
        self.kept = SPEC_COPIES * size_of(state.workflow) + _NODE_COPIES * _size_of_each(state.prior_nodes.values())
        at_admission = state.workflow.workflow_templates
        late = (spec for name, spec in state.workflow_templates.items() if name not in at_admission)
        self.kept += SPEC_COPIES * _size_of_each(late) + _size_of_each(state.operations.values())
        for table in (state.global_outputs, state.global_artifacts, state.parameters, state.hook_inputs):
            self.kept += _size_of_each(table.values())
        for node in state.nodes.values():
            self.kept += _NODE_BYTES + size_of(_node_data(node))
            if node.pod and not node.finished:
                self._replace(node.name, size_of(node.pod.pod_request or node.pod.latest))
        for queue in state.queues.values():
            for call in queue.values():
                self._replace(call.node, size_of(call))


def size_of_state(state: State) -> int:
    use = MemoryUse()
    use.recount(state)
    return use.kept


def _node_data(node: Node) -> object:
    pod = node.pod
    shown = node.name, node.display_name, node.message, node.inputs, node.outputs, node.artifacts, node.outbound
    return (
        shown,
        node.position,
        node.prior_node,
        node.resource_action,
        pod and (pod.to_save, node.finished and pod.latest),
    )


def _size_of_each(values: Any) -> int:
    return sum(map(size_of, values))
