"""Where the critical path of a run ends, if a deadline or a stop ended the run."""

from tiphys.controller.engine.causes.cause import Kind
from tiphys.controller.engine.causes.messages import halt_of
from tiphys.controller.engine.causes.root import Failures
from tiphys.controller.engine.causes.waits import wait_of
from tiphys.controller.model.state.workflow import State

_ORDINARY = (Kind.TIMEOUT, Kind.LOCK, Kind.SUSPENDED)  # Such a node was no more stuck than the others.


def stuck_nodes(state: State) -> frozenset[str]:
    """Of nodes that are halted together, the last to end is only the slowest to stop. The path takes the cause."""
    node = Failures(state).root if state.past_deadline or state.controls.shutdown else None
    if not (node and halt_of(node)) or wait_of(state, node).finding.kind in _ORDINARY:
        return frozenset()
    names = []
    while node:
        names.append(node.name)
        node = node.parent
    return frozenset(names)
