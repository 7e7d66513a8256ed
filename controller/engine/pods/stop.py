"""Stopping a node's pod, and ending the node once it has stopped.

The outcome is settled when the stop is asked for. The node stays open until its containers are seen to have stopped or
the pod is gone, and so it keeps its locks and its slot, and nothing that follows it starts.
"""

import re

from msgspec.structs import replace

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.pods import container_sets
from tiphys.controller.engine.pods.outcome import PodOutcome
from tiphys.controller.engine.pods.outputs import with_outputs
from tiphys.controller.engine.scope.scope import template_scope
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Outputs, Timer
from tiphys.controller.model.events.workflow import PodDeletionRequested, PodStopRefused, PodStopRequested
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.pods import MAIN
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.times import SECOND

_USUAL_GRACE = 30 * SECOND
_MARGIN = 15 * SECOND  # For the stop to reach the kubelet, and its report to come back.
_GRACE = re.compile(r"terminationGracePeriodSeconds\W+(\d{1,9})")
_WAITING = "Waiting for its pod to stop"


def end(
    ctx: DecisionContext, rule: Rule, node: Node, phase: Phase, message: str, outputs: Outputs | None = None
) -> None:
    """End the node now, with its container set's members."""
    container_sets.end_members(ctx, rule, node, phase, message)
    ctx.change(rule, node, phase, message, outputs)


def stop(
    ctx: DecisionContext, rule: Rule, node: Node, phase: Phase, message: str, outputs: Outputs | None = None
) -> None:
    """End the node as soon as its pod has stopped. The first outcome stands, whatever the pod does next."""
    if node.pod and node.pod.verdict:
        if not may_be_running(ctx, node):  # Its outputs may no longer be wanted.
            cause = ctx.cause
            on_observed(ctx, node)
            ctx.cause = cause
    elif may_be_running(ctx, node):
        ctx.emit(rule, PodStopRequested(node.name, phase, message, outputs))
        _show_waiting(ctx, node)
    else:
        end_without_waiting(ctx, rule, node, phase, message, outputs or _reported(ctx, node))


def halt_waits_for_outputs(ctx: DecisionContext, node: Node) -> bool:
    """Whether a halt waits for the outputs of a step that has ended by itself.

    The step then keeps its own outcome, if they arrive within the time that a stopped step would get.
    """
    pod = node.pod
    if not (pod and pod.latest and pod.latest.unread) or pod.verdict or ctx.state.controls.shutdown == "Terminate":
        return False
    if Timer.STOP not in ctx.state.timers.get(node.name, ()):
        ctx.set_timer(Rule.POD_AWAITS_OUTPUTS, node.name, Timer.STOP, ctx.now + _grace(ctx, node) + _MARGIN)
    return True


def end_without_waiting(
    ctx: DecisionContext, rule: Rule, node: Node, phase: Phase, message: str, outputs: Outputs | None = None
) -> None:
    """Whatever is left in the pod, such as a sidecar that a webhook injected, is stopped afterwards."""
    if (pod := node.pod) and not (pod.gone or pod.stop_requested):
        seen = pod.latest
        if seen is None or not (seen.ended or seen.deletion_grace is not None):
            ctx.emit(rule, PodStopRequested(node.name))
    end(ctx, rule, node, phase, message, outputs)


def may_be_running(ctx: DecisionContext, node: Node) -> bool:
    """A pod that was deleted by force counts as stopped, since the kubelet may never report it."""
    pod = node.pod
    if pod is None or pod.gone or node.resource_action:
        return False
    if pod.latest is None:  # One that was requested for this very observation is never created.
        return bool(pod.adopted) or pod.request <= ctx.observation
    return pod.latest.may_be_running


def blocks_lock_or_retry(ctx: DecisionContext, node: Node, may_be_retried: bool) -> bool:
    """Whether its end can pass a lock on, or let another attempt start."""
    enclosing: Node | None = node
    while enclosing and not (enclosing.lock_request or (may_be_retried and enclosing.is_attempt)):
        enclosing = enclosing.parent
    return enclosing is not None


def on_observed(ctx: DecisionContext, node: Node) -> None:
    verdict = node.pod.verdict if node.pod else None
    assert node.pod and verdict and verdict.phase
    if not (may_be_running(ctx, node) or _awaits_outputs(ctx, node)):
        ctx.cause = verdict.cause
        end(ctx, Rule(verdict.rule), node, verdict.phase, verdict.message, _outputs_after(ctx, node, verdict))
    elif not (node.pod.deletion_requested or Timer.STOP in ctx.state.timers.get(node.name, ())):
        _show_waiting(ctx, node)


def on_refused(ctx: DecisionContext, node: Node, refusal: PodStopRefused) -> None:
    ctx.change(Rule.POD_STOP_REFUSED, node, node.phase, f"{_WAITING}, which the API server refuses: {refusal.message}")


def on_timer(ctx: DecisionContext, node: Node) -> None:
    """Delete a pod whose stop is overdue.

    Not every kubelet enforces a deadline, and only a deleted pod is cleared off a Node that is out of service.
    """
    pod = node.pod
    if pod and pod.latest and pod.latest.unread and not may_be_running(ctx, node):
        on_observed(ctx, node)
    elif pod and pod.latest and not (pod.deletion_requested or Timer.STOP in ctx.state.timers.get(node.name, ())):
        ctx.emit(Rule.POD_STOP_OVERDUE, PodDeletionRequested(node.name))
        ctx.change(Rule.POD_STOP_OVERDUE, node, node.phase, f"{_WAITING}, which is overdue. {lost_node_advice(node)}")


def lost_node_advice(node: Node) -> str:
    return f"If the node {node.host} is lost, delete that Node, or the pod with --force"


def _show_waiting(ctx: DecisionContext, node: Node) -> None:
    """Show that the node waits, and set the stop's timer.

    Not for a pod that has yet to be seen, since most of those were never created, and there may be thousands.
    """
    assert node.pod and node.pod.verdict
    if node.pod.latest:
        reason = node.pod.verdict.message
        ctx.change(Rule.POD_STOPPING, node, node.phase, f"{_WAITING}: {reason}" if reason else _WAITING)
        ctx.set_timer(Rule.POD_STOPPING, node.name, Timer.STOP, ctx.now + _grace(ctx, node) + _MARGIN)


def _awaits_outputs(ctx: DecisionContext, node: Node) -> bool:
    """Until the stop is overdue. Exit handlers can read them, and after Terminate none runs."""
    pod = node.pod
    is_timed = Timer.STOP in ctx.state.timers.get(node.name, ())
    is_wanted = is_timed and not ctx.abandoning and ctx.state.controls.shutdown != "Terminate"
    return bool(is_wanted and pod and pod.reports and not pod.gone and pod.latest and pod.latest.unread)


def _outputs_after(ctx: DecisionContext, node: Node, verdict: PodStopRequested) -> Outputs | None:
    """A step that ran out of its own time has an exit code, which a `when` or a retry expression may read."""
    outputs = verdict.outputs or _reported(ctx, node)
    main = node.pod.latest.exit_of(MAIN) if node.pod and node.pod.latest else None
    if verdict.rule in (Rule.POD_TIMEOUT, Rule.POD_MAX_DURATION) and main and not main.never_ran:
        return replace(outputs or Outputs(), exit_code=str(main.code))
    return outputs


def _reported(ctx: DecisionContext, node: Node) -> Outputs | None:
    """The outputs of a stopped pod, without the exit code, which only says that it was stopped."""
    if ctx.abandoning or not (node.pod and node.pod.reports and (pod := node.pod.latest) and pod.collected):
        return None
    _, outputs = with_outputs(ctx, node, PodOutcome(Rule.POD_FAILED, Phase.FAILED), pod)
    return outputs and replace(outputs, exit_code=None)


def _grace(ctx: DecisionContext, node: Node) -> int:
    """The pod's `terminationGracePeriodSeconds`, which only a `podSpecPatch` can set."""
    if ctx.abandoning:
        return _USUAL_GRACE
    patches = ctx.compiled_spec.spec.pod_spec_patch, ctx.template_of(node).pod_spec_patch
    given = _GRACE.findall(template_scope(ctx, node).lenient_text("\n".join(filter(None, patches))))
    return int(given[-1]) * SECOND if given else _USUAL_GRACE
