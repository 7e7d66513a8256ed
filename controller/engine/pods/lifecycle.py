"""The life of a Pod node: requesting its pod, reacting to its watch events and timeouts, and ending it."""

import contextlib
from collections.abc import Callable

from tiphys.controller.engine.core import shutdown
from tiphys.controller.engine.core.context import DecisionContext, Stage
from tiphys.controller.engine.errors import AUTHOR_ERRORS
from tiphys.controller.engine.pods import container_sets
from tiphys.controller.engine.pods import stop as pod_stop
from tiphys.controller.engine.pods.outcome import DELETED_MESSAGE, PodOutcome, failure_of, never_started, outcome_of
from tiphys.controller.engine.pods.outputs import waits_longer, with_outputs
from tiphys.controller.engine.pods.request import pod_request_for
from tiphys.controller.engine.policies import retry
from tiphys.controller.engine.scope.conditions import log_failed_expressions
from tiphys.controller.engine.scope.scope import Scope, template_scope
from tiphys.controller.engine.spec.quantities import duration
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Outputs, Timer
from tiphys.controller.model.events.workflow import NodeChanged, NodeDaemoned, PodRefused, PodRequested
from tiphys.controller.model.phases import UNFINISHED, WITH_POD, Phase
from tiphys.controller.model.pods import MAIN, Pod
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.times import SECOND

_MAX_RECREATIONS = 20  # Something may delete each pod as it appears.
_OUTPUTS_WAIT = 10 * SECOND
_TIMED_OUT_MESSAGE = "Pod was active on the node longer than the specified deadline"


def begin(ctx: DecisionContext, node: Node) -> None:
    """Request the node's pod, or adopt the one that its prior node has."""
    prior = node.prior_node
    name, adopted = (prior.pod_name, prior.pod_uid) if prior else ("", "")
    if not adopted and prior and prior.phase is Phase.RUNNING:
        ctx.change(Rule.PRIOR_NODE_POD_MISSING, node, Phase.ERROR, DELETED_MESSAGE)
        return
    if not adopted and halt(ctx, node):
        return
    scope = template_scope(ctx, node)
    timers = time_limits(ctx, node, scope)
    name = name or ctx.state.pod_name(node.template, node.id)
    pod_request = pod_request_for(ctx, node, scope, _stop_time(timers))
    log_failed_expressions(scope, node.name)
    container_sets.start_members(ctx, node, pod_request.members)
    rule = Rule.PRIOR_NODE_POD_ADOPTED if adopted else Rule.POD_REQUEST
    ctx.emit(rule, PodRequested(node.name, name, pod_request, adopted))
    for timer, due in timers.items():
        ctx.set_timer(Rule.POD_TIME_LIMIT, node.name, timer, due)
    if adopted and not halt(ctx, node) and prior and prior.ip:
        _become_daemon(ctx, node, prior.ip)


def _stop_time(timers: dict[Timer, int]) -> int | None:
    """When the engine will stop the pod, even if it is running by then."""
    return min((due for timer, due in timers.items() if timer is not Timer.PENDING_TIMEOUT), default=None)


def _become_daemon(ctx: DecisionContext, node: Node, ip: str) -> None:
    ctx.change(Rule.DAEMON_READY, node, Phase.RUNNING)
    ctx.emit(Rule.DAEMON_READY, NodeDaemoned(node.name, ip, frees_locks=node.lock_request is not None))


def time_limits(ctx: DecisionContext, node: Node, scope: Scope) -> dict[Timer, int]:
    """When `timeout`, `pendingTimeout` and the retry strategy's `maxDuration` run out."""
    template = ctx.template_of(node)
    timers = {
        timer: node.started + duration(text, field)
        for timer, field, text in (
            (Timer.TIMEOUT, "timeout", scope.text(template.timeout)),
            (Timer.PENDING_TIMEOUT, "pendingTimeout", scope.text(template.pending_timeout)),
        )
        if text
    }
    if node.is_attempt and node.position.index and (end := retry.max_duration_deadline(ctx, node.caller)):
        timers[Timer.DEADLINE] = end
    return timers


def halt(ctx: DecisionContext, node: Node) -> bool:
    """Stop the node if it may no longer run. Returns whether it has ended or is stopping."""
    is_halted = shutdown.halted(ctx.state, node.in_exit_handler) or _lost_daemon(ctx, node)
    if is_halted and not pod_stop.halt_waits_for_outputs(ctx, node):
        _halt_now(ctx, node)
    return node.finished or node.name in ctx.state.stopping


def _halt_now(ctx: DecisionContext, node: Node) -> None:
    if shutdown.shut_down(ctx.state, node.in_exit_handler):
        # Argo's two messages differ by this space, and people match on them.
        gap = "  " if node.pod or node.resource_action else " "
        message = f"workflow shutdown with strategy:{gap}{ctx.state.controls.shutdown}"
        pod_stop.stop(ctx, Rule.POD_SHUT_DOWN, node, Phase.FAILED, message)
    elif shutdown.out_of_time(ctx.state, node.in_exit_handler):
        pod_stop.stop(ctx, Rule.POD_DEADLINE, node, Phase.FAILED, shutdown.DEADLINE_MESSAGE)
    elif message := _lost_daemon(ctx, node):
        pod_stop.stop(ctx, Rule.DAEMON_LOST, node, Phase.FAILED, message)


def _lost_daemon(ctx: DecisionContext, node: Node) -> str:
    """Other daemons end with their templates, as they always do."""
    return shutdown.lost_daemon(ctx.state, node.position) if node.ip is None else ""


def on_refused(ctx: DecisionContext, node: Node, refusal: PodRefused) -> None:
    if refusal.transient:
        ctx.change(Rule.POD_REFUSED_FOR_NOW, node, Phase.PENDING, refusal.message)
    else:
        pod_stop.end(ctx, Rule.POD_REFUSED, node, Phase.ERROR, refusal.message)


def on_timer(ctx: DecisionContext, node: Node, timer: Timer) -> None:
    if node.pod and node.pod.verdict:
        pod_stop.on_timer(ctx, node)
    elif timer in (Timer.OUTPUTS, Timer.HAND_OVER) and node.pod and node.pod.latest:
        if not waits_longer(ctx, node, node.pod.latest, timer):
            _finish(ctx, node, failure_of(node.pod.latest, node.pod.own))
    elif timer is Timer.STOP:
        _halt_now(ctx, node)
    elif node.pod and node.pod.latest and node.pod.latest.unread:
        return  # The step itself ended in time.
    elif timer is Timer.DEADLINE:
        pod_stop.stop(ctx, Rule.POD_MAX_DURATION, node, Phase.FAILED, shutdown.DEADLINE_MESSAGE)
    elif node.phase is Phase.PENDING:
        pod_stop.stop(ctx, Rule.POD_TIMEOUT, node, Phase.FAILED, "timeout")
    elif timer is Timer.TIMEOUT and node.type in WITH_POD:  # For any other, it only limited the wait for locks.
        if (due := _timeout_on_host(ctx, node)) > ctx.now:
            ctx.set_timer(Rule.POD_TIME_LIMIT, node.name, timer, due)
        else:
            pod_stop.stop(ctx, Rule.POD_TIMEOUT, node, Phase.FAILED, _TIMED_OUT_MESSAGE)


def _timeout_on_host(ctx: DecisionContext, node: Node) -> int:
    """Argo leaves a running pod's `timeout` to its kubelet, which does not count the wait to be scheduled."""
    if not ((pod := node.pod) and pod.latest):
        return ctx.now
    created = node.started if pod.adopted else pod.first_seen_at if pod.refusal else pod.requested_at
    with contextlib.suppress(KeyError, *AUTHOR_ERRORS):
        due = time_limits(ctx, node, template_scope(ctx, node))[Timer.TIMEOUT]
        return due + min(pod.latest.scheduled, due) - created
    return ctx.now


def on_observed(ctx: DecisionContext, node: Node, fetched: Callable[[DecisionContext, Node, str], None]) -> None:
    """The pod has changed or gone. `fetched` takes over a resource template, whose pod only fetched its manifest."""
    assert node.pod
    if node.pod.verdict:
        pod_stop.on_observed(ctx, node)
        return
    outcome = outcome_of(node.pod)
    pod = node.pod.latest
    if outcome is None and pod:
        message = f"Its pod is being deleted, and has yet to stop. {pod_stop.lost_node_advice(node)}"
        ctx.change(Rule.POD_BEING_DELETED, node, node.phase, message)
    if outcome is None or (pod and (_restarted(ctx, node, pod) or _recreated(ctx, node, pod, outcome))):
        return
    main = pod.exit_of(MAIN) if pod else None
    if pod and node.members:
        container_sets.update_members(ctx, node, pod)
    if outcome.phase in UNFINISHED:
        _update_unfinished(ctx, node, outcome)
        # If main could not even start its wrapper, the helper that waits for its outputs would wait for ever.
        may_be_saving = node.members or (node.pod.to_save and main and main.reason != "StartError")
        is_timed = Timer.OUTPUTS in ctx.state.timers.get(node.name, ())
        if pod and main and main.code and not (pod.ended or may_be_saving or is_timed):
            ctx.set_timer(Rule.POD_AWAITS_OUTPUTS, node.name, Timer.OUTPUTS, ctx.now + _OUTPUTS_WAIT)
        return
    if pod and any(map(pod.exit_of, node.pod.own)) and node.phase is Phase.PENDING:
        ctx.change(Rule.POD_RAN_UNSEEN, node, Phase.RUNNING)  # So that hooks fire, whatever the watch skipped.
    is_fetch = ctx.template_of(node).resource and not node.pod.adopted
    if is_fetch and outcome.phase is Phase.SUCCEEDED and pod and pod.collected and not pod.collected.lost:
        ctx.schedule(Stage.START, fetched, node, pod.collected.stdout or "")
    else:
        ctx.schedule(Stage.START, _finish, node, outcome)


def _update_unfinished(ctx: DecisionContext, node: Node, outcome: PodOutcome) -> None:
    pod = node.pod.latest if node.pod else None
    if outcome.phase is Phase.RUNNING and pod and ctx.template_of(node).daemon:
        if pod.ip and node.ip is None:
            _become_daemon(ctx, node, pod.ip)
    elif node.phase is Phase.PENDING or outcome.phase is Phase.RUNNING:
        ctx.change(outcome.rule, node, outcome.phase, outcome.message)


def _restarted(ctx: DecisionContext, node: Node, pod: Pod) -> bool:
    """Replace a pod that was evicted before it started, if the controller's settings allow."""
    assert node.pod
    evictions = node.pod.restarts - node.pod.recreations
    is_allowed = node.phase is Phase.PENDING and evictions < ctx.state.workflow.settings.pod_restarts
    if not (is_allowed and never_started(pod, node.pod.own)):
        return False
    message = f"Pod auto-restarting due to {pod.reason}: {pod.message}"
    ctx.emit(Rule.POD_RESTART, NodeChanged(node.name, Phase.PENDING, message))  # Even if unchanged, for the metric.
    _request_again(ctx, Rule.POD_RESTART, node, pod)
    return True


def _recreated(ctx: DecisionContext, node: Node, pod: Pod, outcome: PodOutcome) -> bool:
    """Replace a pod that was deleted, if its step is known not to have started. Preemption and drains do that."""
    assert node.pod
    was_deleted = outcome.rule in (Rule.POD_DELETED, Rule.POD_MISSING) and pod.deletion_grace is not None
    if not (was_deleted and node.phase is Phase.PENDING and _is_known_unstarted(pod, node.pod.own)):
        return False
    is_kubectl = node.pod.adopted and ctx.template_of(node).resource  # Argo's pod, which we cannot make.
    if is_kubectl or node.pod.recreations >= _MAX_RECREATIONS:
        return False
    ctx.change(Rule.POD_RECREATE, node, Phase.PENDING, "Its pod was deleted before it started, and is created again")
    _request_again(ctx, Rule.POD_RECREATE, node, pod)
    return True


def _request_again(ctx: DecisionContext, rule: Rule, node: Node, pod: Pod) -> None:
    assert node.pod
    timers = ctx.state.timers.get(node.name, {})
    pod_request = pod_request_for(ctx, node, template_scope(ctx, node), _stop_time(timers))
    ctx.emit(rule, PodRequested(node.name, node.pod.name, pod_request, replaces=pod.uid))


def _is_known_unstarted(pod: Pod, own: tuple[str, ...]) -> bool:
    """Only its kubelet can say so. The pod of a lost node is marked Failed with its last, stale statuses."""
    init_failed = any(each.init and each.exit and each.exit.code for each in pod.containers)
    exits = [pod.exit_of(name) for name in own]
    return not pod.host or (pod.ended and all(each.never_ran if each else init_failed for each in exits))


def _finish(ctx: DecisionContext, node: Node, outcome: PodOutcome) -> None:
    pod = node.pod.latest if node.pod else None
    main = pod.exit_of(MAIN) if pod else None
    outputs = None
    if outcome.rule in (Rule.POD_DELETED, Rule.POD_MISSING):
        outputs = Outputs(exit_code=str(main.code)) if main and main.code else None
    elif pod and (main or pod.collected):
        outcome, outputs = with_outputs(ctx, node, outcome, pod)
    if outcome.phase is Phase.SUCCEEDED and ctx.template_of(node).daemon:
        outcome = PodOutcome(Rule.DAEMON_EXITED, Phase.FAILED, "the daemon exited before its template ended")
    waits = pod_stop.may_be_running(ctx, node) and _awaits_rest_of_pod(ctx, node, outcome)
    end = pod_stop.stop if waits else pod_stop.end_without_waiting
    end(ctx, outcome.rule, node, outcome.phase, outcome.message, outputs)


def _awaits_rest_of_pod(ctx: DecisionContext, node: Node, outcome: PodOutcome) -> bool:
    """The next step need not wait for a sidecar, but the next holder of a lock and the next attempt must."""
    assert node.pod and node.pod.latest
    return (
        not all(map(node.pod.latest.exit_of, node.pod.own))
        or ctx.compiled_spec.spec.synchronization is not None
        or pod_stop.blocks_lock_or_retry(ctx, node, may_be_retried=outcome.phase is not Phase.SUCCEEDED)
    )
