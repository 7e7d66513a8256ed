"""A one-line description of each event, as `tiphys events` prints it."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from tiphys.controller.audit.describe.cron import CRON_DESCRIBERS
from tiphys.controller.audit.describe.phrases import (
    describe_artifacts,
    describe_clean_up,
    describe_operation,
    request_of,
)
from tiphys.controller.model.actors import describe_actor
from tiphys.controller.model.events import locks, metrics, operations, recorded
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.codec import to_json, to_plain
from tiphys.controller.model.events.values import WORKFLOW, Outputs, PriorNode
from tiphys.controller.model.pods import Container
from tiphys.controller.model.times import precise
from tiphys.controller.model.wording import MAX_VALUE_LENGTH, clipped, counted, joined

_StatusSeen = recorded.WorkflowSeen | recorded.NodeSeen


def describe(event: e.Event) -> str:
    """The words that follow the event's kind. They hold users' text, unescaped."""
    words = _DESCRIBERS[type(event)](event)
    node = getattr(event, "node", WORKFLOW)
    return joined(": ", node, words)


def _json(value: object) -> str:
    return clipped(to_json(value).decode(), MAX_VALUE_LENGTH)


def _bracketed(text: str) -> str:
    return text and f"({text})"


def _admitted(event: e.WorkflowAdmitted) -> str:
    identity = f"{event.namespace}/{event.name}, UID {event.uid}"
    templates = f"with the templates of {', '.join(event.workflow_templates)}" if event.workflow_templates else ""
    errors = (f"error: {text}" for text in event.errors)
    warnings = (f"warning: {text}" for text in event.warnings)
    labels = f"given the labels {_json(event.given_labels)}" if event.given_labels else ""
    estimate = f"estimated at {event.baseline.seconds} s from {event.baseline.name}" if event.baseline else ""
    return joined("; ", identity, templates, labels, estimate, *errors, *warnings)


def _edited(event: e.WorkflowEdited) -> str:
    unapplied = ", ".join(event.unapplied)
    by = event.actor and f"by {describe_actor(event.actor)}"
    return joined(
        "; ", f"controls are now {_json(event.controls)}", by or "", unapplied and f"not applied: {unapplied}"
    )


def _node_edited(event: e.NodeEdited) -> str:
    supplied = (f"{name}={_json(value)}" for name, value in event.supplied.items())
    return joined(
        " ",
        event.phase,
        _bracketed(event.message),
        *supplied,
        f"by {describe_actor(event.actor)}" if event.actor else "",
    )


def _prior_nodes(prior_nodes: dict[str, PriorNode]) -> str:
    phases = Counter(each.phase for each in prior_nodes.values())
    return joined(" ", _nodes(len(prior_nodes)), _bracketed(", ".join(f"{n} {phase}" for phase, n in phases.items())))


def _nodes(count: int) -> str:
    return counted(count, "node")


def _gap(event: e.PodObserved | recorded.PodSeen | recorded.PodRemoved | recorded.NodesWiped | _StatusSeen) -> str:
    return "seen after a gap in the watch" if event.after_gap else ""


def _seen(event: _StatusSeen, *more: str) -> str:
    """If no phase, message or output changed, it names the fields that did."""
    words = joined(" ", event.phase or "", _bracketed(event.message or ""), *_outputs(event.outputs), *more)
    changed = (name for name in to_plain(event) if name not in ("node", "after_gap", "children_kept"))
    return joined(", ", words or f"a change of {', '.join(changed)}", _gap(event))


def _node_seen(event: recorded.NodeSeen) -> str:
    host = event.host and f"on {event.host}"
    lock = event.lock and f"waiting for {event.lock}"
    return joined(" ", event.type or "", _seen(event, host or "", lock or ""))


def _pod_removed(event: recorded.PodRemoved) -> str:
    return joined(", ", joined(" from ", f"pod {event.name} is gone", event.host), _gap(event))


def _wiped(event: recorded.NodesWiped) -> str:
    return joined(", ", f"{_nodes(len(event.nodes))} left the status: {_json(event.nodes)}", _gap(event))


def _pod_observed(event: e.PodObserved | recorded.PodSeen) -> str:
    pod = event.pod
    unsaved = pod.collected.unsaved if pod.collected else {}
    return joined(
        ", ",
        joined(" on ", pod.phase, pod.host),
        *map(_container, pod.containers),
        pod.ip and f"ready at {pod.ip}",
        pod.progress and f"progress {pod.progress}",
        *(f"artifact {name} not saved: {why}" for name, why in unsaved.items()),
        joined(": ", pod.reason, pod.message),
        pod.unschedulable and f"unschedulable: {pod.unschedulable}",
        pod.disruption and f"disrupted: {pod.disruption}",
        (pod.host_conditions and f"its node: {' '.join(pod.host_conditions)}") or "",
        pod.unread and f"outputs not yet read from {pod.unread}",
        "" if pod.deletion_grace is None else "being deleted",
        _gap(event),
    )


def _container(container: Container) -> str:
    if container.exit:
        return f"{container.name} exited {container.exit.code}"
    if container.waiting:
        return f"{container.name} waiting ({joined(': ', container.waiting, container.waiting_message)})"
    return f"{container.name} running"


def _warning(event: e.WarningObserved) -> str:
    about = joined(" ", event.reason, event.claim and f"of the claim {event.claim}", _bracketed(event.container))
    return joined(", ", f"{about}: {event.message}", f"{event.count} times" if event.count > 1 else "")


def _pod_requested(event: e.PodRequested) -> str:
    return f"pod {event.name}, in place of one that never started" if event.replaces else f"pod {event.name}"


def _refusal(event: e.PodRefused | e.ResourceRefused) -> str:
    transient = "(for now)" if event.transient else ""
    uncertain = "(outcome unknown)" if isinstance(event, e.ResourceRefused) and event.uncertain else ""
    return joined(" ", event.message, transient, uncertain)


def _resource_observed(event: e.ResourceObserved) -> str:
    values = [*event.fields.items(), *((f"output {name}", value) for name, value in event.outputs.items())]
    return ", ".join(f"{name}={_json(value)}" for name, value in values)


def _resource_judged(event: e.ResourceJudged) -> str:
    clauses = (f"{clause.condition} `{clause.text}` is {_json(clause.holds)}" for clause in event.clauses)
    return joined(", ", joined(" ", event.outcome, _bracketed(event.message)), *clauses)


def _node_started(event: e.NodeStarted) -> str:
    return joined(" ", event.type, event.phase, _bracketed(event.message), _inputs(event))


def _inputs(event: e.NodeStarted | e.NodeInputsChanged) -> str:
    parameters = (f"{value.name}={_json(value.value)}" for value in event.inputs)
    return joined(" ", *parameters, *describe_artifacts(event.artifacts))


def _node_changed(event: e.NodeChanged) -> str:
    return joined(" ", event.phase, _bracketed(event.message), *_outputs(event.outputs))


def _outputs(outputs: Outputs | None) -> list[str]:
    outputs = outputs or Outputs()
    values = [*((value.name, value.value) for value in outputs.parameters), ("result", outputs.result)]
    described = [f"{name}={_json(value)}" for name, value in values if value is not None]
    return described + describe_artifacts(outputs.artifacts)


def _condition(event: e.ConditionEvaluated) -> str:
    outcome = f"failed: {event.error}" if event.error else f"is {_json(event.result)}"
    inputs = ", ".join(f"{name}={_json(value)}" for name, value in event.inputs.items())
    reading = f"read as `{event.resolved}`" if event.resolved not in ("", event.source) else ""
    return joined(", ", f"{event.subject} `{event.source}` {outcome}", reading, inputs and f"with {inputs}")


def _labelled(event: e.WorkflowLabelled) -> str:
    given = (("labels", event.labels), ("annotations", event.annotations), ("finalizers", event.finalizers))
    return ", ".join(f"{noun} {_json(values)}" for noun, values in given if values)


def _locks_requested(event: locks.LocksRequested) -> str:
    priority = f"priority {event.priority}" if event.priority else ""
    return joined(", ", *map(str, event.locks), priority, "held already" if event.held else "")


def _locks_awaited(event: locks.LocksAwaited) -> str:
    if event.is_unreachable:
        return f"the database of {event.lock} cannot be used"
    return joined(" by ", f"{event.lock} has {event.taken} of {event.limit} taken", ", ".join(event.holders))


def _metric(event: metrics.MetricEmitted) -> str:
    value = f"{event.value:.15g}" if event.since is None else f"the seconds since {precise(event.since)}"
    return joined(" ", event.kind, event.name + (_json(event.labels) if event.labels else ""), event.operation, value)


def _queued(event: e.CallQueued) -> str:
    if request := request_of(event.limiter):
        return f"{event.call.node}: waits for the answer to event {request}"
    return f"{event.call.node}: held back by {event.limiter or 'the workflow'}"


def _operation_done(event: operations.OperationDone) -> str:
    if event.error:
        return f"the request at event {event.request} failed: {event.error}"
    return joined(": ", f"as requested at event {event.request}", "" if event.answer is None else _json(event.answer))


_DESCRIBERS: dict[type[e.Event], Callable[[Any], str]] = {
    **CRON_DESCRIBERS,
    e.WorkflowAdmitted: _admitted,
    e.WorkflowEdited: _edited,
    e.WorkflowAdopted: lambda event: f"it came with {_prior_nodes(event.prior_nodes)}",
    e.WorkflowRetried: lambda event: (
        f"{'taken back' if event.taken_back else 'retried by hand'}, keeping {_prior_nodes(event.prior_nodes)}"
    ),
    e.LogOutdated: lambda _: "another controller has acted since, or this log is an older copy",
    e.WorkflowDeleted: lambda _: "",
    e.WorkflowForbidden: lambda event: event.message,
    e.WorkflowAborted: lambda event: event.message,
    e.NodeEdited: _node_edited,
    e.PodObserved: _pod_observed,
    e.PodGone: lambda event: "found missing after a gap in the watch" if event.after_gap else "its pod is gone",
    e.WarningObserved: _warning,
    e.PodRefused: _refusal,
    e.ResourceLocated: lambda event: ", ".join(map(str, event.targets)) or "no object",
    e.ResourceActed: lambda event: event.uid and f"UID {event.uid}",
    e.ResourceObserved: _resource_observed,
    e.ResourceGone: lambda _: "its object is gone",
    e.ResourceRefused: _refusal,
    e.TimerFired: lambda event: event.timer,
    e.WorkflowStarted: lambda _: "",
    e.WorkflowFinished: lambda event: joined(" ", event.phase, _bracketed(event.message)),
    e.DeadlinePassed: lambda _: "",
    e.CallQueued: _queued,
    e.CallDropped: lambda _: "never started",
    e.NodeStarted: _node_started,
    e.NodeInputsChanged: _inputs,
    e.NodeChanged: _node_changed,
    e.ConditionEvaluated: _condition,
    e.GlobalOutputSet: lambda event: f"{event.name}={_json(event.value)}",
    e.PodRequested: _pod_requested,
    e.PodStopRequested: lambda event: f"{event.phase} once it has stopped" if event.phase else "",
    e.PodStopRefused: lambda event: event.message,
    e.PodDeletionRequested: lambda _: "it has not stopped in time",
    e.StatusRefused: lambda event: event.message,
    e.ResourceRequested: lambda event: joined(" ", event.action.verb, *event.action.words, "as", event.action.account),
    e.ResourceJudged: _resource_judged,
    e.TimerSet: lambda event: f"{event.timer} at {precise(event.due)}",
    e.WorkflowLabelled: _labelled,
    e.WorkflowPostponed: lambda event: event.message,
    e.NodeAdmitted: lambda _: "it has its locks, and room to run",
    e.ParameterRead: lambda event: f"{event.name}={_json(event.value)}",
    e.WorkflowEnding: lambda event: joined(" ", event.phase, _bracketed(event.message)),
    e.CleanUpPlanned: describe_clean_up,
    e.NodeDaemoned: lambda event: f"ready at {event.ip}",
    e.CacheConsulted: lambda event: (
        event.message or f"{'hit' if event.hit else 'miss'} for key {event.key} in the cache {event.cache}"
    ),
    e.GlobalArtifactSet: lambda event: describe_artifacts([event.artifact | {"name": event.name}])[0],
    operations.OperationRequested: lambda event: describe_operation(event.operation),
    operations.OperationDelayed: lambda event: f"the request at event {event.request} failed for now: {event.message}",
    operations.OperationDone: _operation_done,
    locks.LocksRequested: _locks_requested,
    locks.LocksAwaited: _locks_awaited,
    locks.LocksGranted: lambda event: f"as requested at event {event.request}",
    locks.LocksRefused: lambda event: event.message,
    metrics.MetricEmitted: _metric,
    metrics.MetricRefused: lambda event: event.message,
    recorded.WorkflowSeen: lambda event: _seen(event, event.hidden or ""),
    recorded.NodeSeen: _node_seen,
    recorded.NodesWiped: _wiped,
    recorded.PodSeen: lambda event: f"pod {event.name} {_pod_observed(event)}",
    recorded.PodRemoved: _pod_removed,
}
