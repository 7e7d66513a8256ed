"""Ending a node before its pod has. One whose pod has something to report stays open until that comes."""

import re

from msgspec.structs import replace

from controller.engine import container_sets
from controller.engine.pod_outcome import Outcome
from controller.engine.pod_outputs import with_outputs
from controller.engine.scope import template_scope
from controller.engine.turn import Turn
from controller.model.events import PodStopRequested
from controller.model.facts import Outputs, Timer
from controller.model.phases import Phase
from controller.model.state import Node, PodState
from controller.model.times import SECOND

_USUAL_GRACE = 30 * SECOND
_MARGIN = 15 * SECOND  # For the stop to reach the kubelet, and the report to come back.
_GRACE = re.compile(r"terminationGracePeriodSeconds\W+(\d{1,9})")


def end(turn: Turn, rule: str, node: Node, phase: Phase, message: str, outputs: Outputs | None = None) -> None:
    container_sets.end_members(turn, rule, node, phase, message)
    turn.change(rule, node, phase, message, outputs)


def at_once(turn: Turn, rule: str, node: Node, phase: Phase, message: str, outputs: Outputs | None = None) -> None:
    """End the node now, and its pod as soon as may be."""
    if (pod := node.pod) and not (pod.gone or pod.verdict or (pod.latest and pod.latest.ended)):
        turn.emit(rule, PodStopRequested(node.name))
    end(turn, rule, node, phase, message, outputs)


def with_report(turn: Turn, rule: str, node: Node, phase: Phase, message: str) -> None:
    """The first outcome stands, whatever the pod does next. Terminate waits for nothing."""
    pod, may_wait = node.pod, turn.state.controls.shutdown != "Terminate"
    if pod and pod.verdict:
        if not may_wait:
            carry_out_verdict(turn, node)
    elif pod and may_wait and _may_yet_report(pod):
        turn.emit(rule, PodStopRequested(node.name, phase, message))
        turn.set_timer("pod.awaits-outputs", node.name, Timer.OUTPUTS, turn.now + _grace(turn, node) + _MARGIN)
    else:
        at_once(turn, rule, node, phase, message, _reported(turn, node))


def observed(turn: Turn, node: Node) -> None:
    if node.pod and not _may_yet_report(node.pod):
        carry_out_verdict(turn, node)


def carry_out_verdict(turn: Turn, node: Node) -> None:
    verdict = node.pod.verdict if node.pod else None
    assert verdict and verdict.phase
    turn.cause = verdict.cause
    end(turn, verdict.rule, node, verdict.phase, verdict.message, _reported(turn, node))


def _may_yet_report(state: PodState) -> bool:
    if not state.reports or state.gone or (pod := state.latest) is None:
        return False
    return pod.phase == "Running" and not (pod.ended or pod.collected or pod.deletion_grace == 0)


def _reported(turn: Turn, node: Node) -> Outputs | None:
    """Without the exit code, which only says that it was stopped."""
    if not (node.pod and node.pod.reports and (pod := node.pod.latest) and pod.collected):
        return None
    _, outputs = with_outputs(turn, node, Outcome("pod.failed", Phase.FAILED), pod)
    return outputs and replace(outputs, exit_code=None)


def _grace(turn: Turn, node: Node) -> int:
    """Only a patch can set it."""
    patches = turn.program.spec.pod_spec_patch, turn.program.routine_of(node).template.pod_spec_patch
    given = _GRACE.findall(template_scope(turn, node).leniently("\n".join(filter(None, patches))))
    return int(given[-1]) * SECOND if given else _USUAL_GRACE
