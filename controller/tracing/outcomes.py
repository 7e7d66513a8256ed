"""How a workflow or a node ended, in the terms of OpenTelemetry's CI/CD conventions."""

from typing import NamedTuple

from tiphys.controller.engine.causes.cause import Cause, Kind
from tiphys.controller.engine.causes.diagnose import cause_of_node, cause_of_workflow
from tiphys.controller.engine.causes.messages import Halt, halt_of
from tiphys.controller.model.phases import EXECUTABLE, NEVER_RAN, UNFINISHED, UNSUCCESSFUL, NodeType, Phase
from tiphys.controller.model.state.workflow import Node, State
from tiphys.controller.tracing.redaction import Redactor

SUCCESS, CANCELLATION = "success", "cancellation"
_OTHER = "_OTHER"  # The conventions' `error.type` where none is known.


class Outcome(NamedTuple):
    result: str
    error_type: str = ""  # Empty unless it failed.
    description: str = ""


def outcome_of_workflow(state: State, redactor: Redactor) -> Outcome:
    if state.phase not in UNSUCCESSFUL or (cause := cause_of_workflow(state)) is None:
        return _without_failure(state.phase)
    node = state.nodes.get(cause.node)
    outcome = _failure(state.phase, cause, node, redactor)
    if state.deleted or state.controls.shutdown:
        return outcome._replace(result=CANCELLATION)
    return outcome._replace(result="timeout") if state.past_deadline else outcome


def outcome_of_node(state: State, node: Node, redactor: Redactor) -> Outcome:
    if not node.failed:
        return _without_failure(node.phase)
    if node.type not in EXECUTABLE and node.type is not NodeType.SKIPPED and any(each.failed for each in node.members):
        return Outcome(_result_of(node.phase), _OTHER, "A node within it failed.")  # That one's span has the cause.
    return _failure(node.phase, cause_of_node(state, node), node, redactor)


def _without_failure(phase: Phase) -> Outcome:
    return Outcome(CANCELLATION if phase in UNFINISHED else "skip" if phase in NEVER_RAN else SUCCESS)


def _failure(phase: Phase, cause: Cause, node: Node | None, redactor: Redactor) -> Outcome:
    halt = halt_of(node) if node else None
    result = _result_of(phase)
    if cause.kind is Kind.STOPPED or halt is Halt.SHUTDOWN:
        result = CANCELLATION
    elif cause.kind is Kind.TIMEOUT or halt:
        result = "timeout"
    error_type = _OTHER if cause.kind is Kind.OTHER else cause.kind.value
    return Outcome(result, error_type, redactor.without_values(cause.text, node))


def _result_of(phase: Phase) -> str:
    return "failure" if phase is Phase.FAILED else "error"
