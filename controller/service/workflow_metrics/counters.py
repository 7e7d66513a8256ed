"""What each event counts as. The state is that at the end of the event's commit."""

import itertools
import re
from collections.abc import Callable
from typing import Any

from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.locks import Lock, LocksGranted
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.names import EXIT_HOOK
from tiphys.controller.model.phases import UNFINISHED, NodeType, Phase
from tiphys.controller.model.state.workflow import Node, State
from tiphys.controller.model.times import SECOND
from tiphys.controller.service.admission import workflow_template_ref_of
from tiphys.controller.service.metrics import argo
from tiphys.controller.service.metrics import tiphys as tiphys_metrics

ENDINGS = (Phase.SUCCEEDED, Phase.FAILED, Phase.ERROR)

_RECENTLY = 10 * SECOND
_RESTART = re.compile(r"Pod auto-restarting due to (\w+)(?:.*?\[(\w+)\])?", re.S)
_MISSING_POD_CAUSES: dict[str, str] = {
    Rule.POD_DELETED: "deleted",
    Rule.POD_MISSING: "vanished",
    Rule.PRIOR_NODE_POD_MISSING: "vanished",
}
_GIVING_UP = ("limit", "policy", "expression", "max-duration", "deadline", "shut-down", "invalid")
_RETRY_DECISIONS = (
    ("retry", "failed"),
    ("retry", "error"),
    ("recovered", "succeeded"),
    *(("give-up", why) for why in _GIVING_UP),
)
_EXPECTED = (
    (
        tiphys_metrics.conditions,
        list(itertools.product(("when", "depends", "retry", "hooks"), ("true", "false", "error"))),
    ),
    (tiphys_metrics.retries, _RETRY_DECISIONS),
    (tiphys_metrics.pods_missing, [(cause,) for cause in _MISSING_POD_CAUSES.values()]),
    (tiphys_metrics.hooks_finished, list(itertools.product(("exit", "lifecycle"), ENDINGS))),
    (tiphys_metrics.workflow_time, [()]),
)


def expect_namespace(namespace: str) -> None:
    if (Phase.PENDING, namespace) not in argo.workflow_phases.series:
        for phase in (Phase.PENDING, Phase.RUNNING, *ENDINGS):
            argo.workflow_phases.expect(phase, namespace)
        for instrument, keys in _EXPECTED:
            for key in keys:
                instrument.expect(namespace, *key)


def hook_kind(node: Node) -> str:
    return "exit" if node.position.hook == EXIT_HOOK else "lifecycle"


def lock_key(lock: Lock) -> tuple[str, ...]:
    if lock.is_in_database:
        return "mutex" if lock.is_mutex else "semaphore", "database", lock.name, lock.namespace
    if lock.is_mutex:
        return "mutex", "configmap", lock.name, lock.namespace
    return "semaphore", "configmap", f"{lock.name}/{lock.key}", lock.namespace


def _template_key(state: State) -> tuple[str, str, str] | None:
    if template := workflow_template_ref_of(state.workflow.written or state.workflow.spec):
        return template.name, state.workflow.namespace, _bool_label(template.kind != "WorkflowTemplate")
    return None


def _bool_label(truth: bool) -> str:
    return "true" if truth else "false"


def _admitted(state: State, _: e.Event) -> None:
    expect_namespace(state.workflow.namespace)
    if template := _template_key(state):
        argo.template_phases.add(*template, "New")


def entered(state: State, phase: Phase) -> None:
    argo.workflow_phases.add(phase, state.workflow.namespace)
    if template := _template_key(state):
        argo.template_phases.add(*template, phase)


def _finished(state: State, event: e.WorkflowFinished) -> None:
    entered(state, event.phase)
    if event.rule == Rule.ENGINE_FAULT:
        argo.errors.add(argo.PANIC)
    if state.started is not None:
        seconds = (state.time - state.started) / SECOND
        tiphys_metrics.workflow_time.observe(seconds, state.workflow.namespace)
        if template := _template_key(state):
            argo.template_runtime.observe(seconds, *template)


def _node_started(state: State, event: e.NodeStarted) -> None:
    if not (event.position.index or event.position.hook) or (node := state.nodes[event.node]).prior_node:
        return
    if event.position.index and node.is_attempt:
        earlier = node.caller.members[event.position.index - 1]
        tiphys_metrics.retries.add(state.workflow.namespace, "retry", earlier.phase.lower())
    elif event.position.hook and event.phase not in UNFINISHED:
        tiphys_metrics.hooks_finished.add(state.workflow.namespace, hook_kind(node), event.phase)


def _node_changed(state: State, event: e.NodeChanged) -> None:
    node = state.nodes[event.node]
    namespace = state.workflow.namespace
    if event.rule == Rule.POD_PENDING:
        if (reason := event.message.partition(":")[0]) != "PodInitializing":
            argo.pods_pending.add(reason, namespace)
    elif event.rule == Rule.POD_RESTART and (restart := _RESTART.match(event.message)):
        argo.pod_restarts.add(restart[1], restart[2] or "", namespace)
    elif node.pod and event.phase is not Phase.PENDING:
        argo.pod_phases.add(event.phase, namespace)
    if event.phase in UNFINISHED or node.is_kept:
        return
    if node.position.hook:
        tiphys_metrics.hooks_finished.add(namespace, hook_kind(node), event.phase)
    if cause := _MISSING_POD_CAUSES.get(event.rule):
        _pod_missing(state, node, cause)
    elif event.rule == Rule.RESOURCE_CONDITION_INVALID:
        tiphys_metrics.conditions.add(namespace, "resource", "error")
    elif node.type is NodeType.RETRY and (why := event.rule.removeprefix("retry.")) != event.rule:
        if why != "succeeded":
            tiphys_metrics.retries.add(namespace, "give-up", why)
        elif len(node.members) > 1:
            tiphys_metrics.retries.add(namespace, "recovered", why)


def _pod_missing(state: State, node: Node, cause: str) -> None:
    ran = node.pod is None or (node.pod.before_deletion and node.pod.before_deletion.phase != Phase.PENDING)
    argo.pods_missing.add(Phase.RUNNING if ran else Phase.PENDING, _bool_label(state.time - node.started <= _RECENTLY))
    tiphys_metrics.pods_missing.add(state.workflow.namespace, cause)


def _pod_observed(_: State, event: e.PodObserved | e.PodGone) -> None:
    if event.after_gap:
        tiphys_metrics.watch_gaps.add()


def _condition(state: State, event: e.ConditionEvaluated) -> None:
    if event.error:
        verdict = "error"
    elif isinstance(event.result, bool):
        verdict = _bool_label(event.result)
    else:
        verdict = "value"
    tiphys_metrics.conditions.add(state.workflow.namespace, event.subject.partition(".")[0], verdict)


def _resource_judged(state: State, event: e.ResourceJudged) -> None:
    tiphys_metrics.conditions.add(state.workflow.namespace, "resource", event.outcome)


def _locks_granted(state: State, event: LocksGranted) -> None:
    node = state.nodes.get(event.node)
    lock_request = node.lock_request if node else state.lock_requests.get(event.request)
    if lock_request:
        for lock in lock_request.asked.locks:
            if not lock.is_slot:
                argo.locks_taken.add(*lock_key(lock))


COUNTER_FOR_EVENT: dict[type[e.Event], Callable[[State, Any], None]] = {
    e.WorkflowAdmitted: _admitted,
    e.WorkflowRetried: _admitted,
    e.WorkflowStarted: lambda state, _: entered(state, Phase.RUNNING),
    e.WorkflowFinished: _finished,
    e.NodeStarted: _node_started,
    e.NodeChanged: _node_changed,
    e.PodObserved: _pod_observed,
    e.PodGone: _pod_observed,
    e.ConditionEvaluated: _condition,
    e.ResourceJudged: _resource_judged,
    LocksGranted: _locks_granted,
}
