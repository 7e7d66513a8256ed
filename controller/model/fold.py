"""State is a fold of events.

Nothing here decides anything: each function writes down what its event says and keeps the indexes true.
That is why a log replays to the same state under any release, whatever has become of the rules.
"""

import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from controller.model import events as e
from controller.model import locks, metrics, recorded
from controller.model.names import EXIT_HOOK
from controller.model.phases import NodeType, Phase
from controller.model.resources import Errand
from controller.model.state import TARGET, Node, PodState, State

_COUNTED_BY_PARALLELISM = frozenset({NodeType.POD, NodeType.STEPS, NodeType.DAG})


def fold(entries: Iterable[e.Entry]) -> State:
    stream = iter(entries)
    state = initial(next(stream))
    for entry in stream:
        evolve(state, entry)
    return state


def initial(entry: e.Entry) -> State:
    match entry.event:
        case e.WorkflowAdmitted() as workflow:
            return State(workflow, workflow.controls, entry.seq, entry.time)
        case e.WorkflowRetried(workflow, precedents):
            return State(workflow, workflow.controls, entry.seq, entry.time, precedents=dict(precedents))
    raise AssertionError("a stream starts with its workflow")


def evolve(state: State, entry: e.Entry) -> None:
    state.version, state.time = entry.seq, entry.time
    _EVOLVE[type(entry.event)](state, entry.event)


def _workflow_adopted(state: State, event: e.WorkflowAdopted) -> None:
    state.started, state.precedents = event.started, dict(event.precedents)


def _workflow_retried(state: State, event: e.WorkflowRetried) -> None:
    fresh = initial(e.Entry(state.version, state.time, event))
    for field in dataclasses.fields(State):
        setattr(state, field.name, getattr(fresh, field.name))


def _workflow_edited(state: State, event: e.WorkflowEdited) -> None:
    state.controls, state.unapplied_edits = event.controls, event.unapplied


def _workflow_deleted(state: State, _: e.WorkflowDeleted) -> None:
    state.deleted = True


def _workflow_started(state: State, _: e.WorkflowStarted) -> None:
    state.phase, state.message, state.started = Phase.RUNNING, "", state.started or state.time


def _workflow_finished(state: State, event: e.WorkflowFinished) -> None:
    state.phase, state.message, state.finished_at = event.phase, event.message, state.time
    state.timers.clear()
    state.claims.clear()
    state.live_metrics.clear()


def _workflow_labelled(state: State, event: e.WorkflowLabelled) -> None:
    state.labels, state.annotations = event.labels, event.annotations


def _workflow_postponed(state: State, event: e.WorkflowPostponed) -> None:
    state.message = event.message


def _metric_emitted(state: State, event: metrics.MetricEmitted) -> None:
    if event.since is not None:
        state.live_metrics.setdefault(event.node, []).append(event)


def _metric_refused(state: State, event: metrics.MetricRefused) -> None:
    state.metrics_error = event.message


def _locks_requested(state: State, event: locks.LocksRequested) -> None:
    state.claims[state.version] = claim = locks.Claim(state.version, event, event.held)
    if node := state.nodes.get(event.node):
        node.claim = claim
        if not event.held:
            _take_room(state, node, -1)
            node.stands_aside = True


def _locks_awaited(state: State, event: locks.LocksAwaited) -> None:
    state.claims[event.request].awaited = event


def _locks_granted(state: State, event: locks.LocksGranted) -> None:
    claim = state.claims[event.request]
    claim.granted, claim.awaited = True, None


def _node_let_in(state: State, event: e.NodeLetIn) -> None:
    node = state.nodes[event.node]
    node.stands_aside = False
    _dequeue(state, node.name)
    _take_room(state, node, +1)


def _deadline_passed(state: State, _: e.DeadlinePassed) -> None:
    state.past_deadline = True


def _global_output_set(state: State, event: e.GlobalOutputSet) -> None:
    state.global_outputs[event.name] = event.value


def _condition_evaluated(state: State, event: e.ConditionEvaluated) -> None:
    if event.subject.startswith("hooks.") and not event.error:
        state.hook_inputs[event.node, event.subject] = event.inputs
    elif event.subject == TARGET:
        state.nodes[event.node].target = event.result


def _timer_set(state: State, event: e.TimerSet) -> None:
    state.timers.setdefault(event.node, {})[event.timer] = event.due


def _timer_fired(state: State, event: e.TimerFired) -> None:
    del state.timers[event.node][event.timer]


def _call_queued(state: State, event: e.CallQueued) -> None:
    call = event.call
    _dequeue(state, call.node)
    state.queues.setdefault(event.limiter, OrderedDict())[call.node] = call
    state.queued[call.node] = event.limiter
    _await(state, call.place, +1)


def _call_dropped(state: State, event: e.CallDropped) -> None:
    _dequeue(state, event.node)
    if parent := state.nodes.get(event.parent):
        parent.dropped += 1


def _dequeue(state: State, node: str) -> None:
    if (limiter := state.queued.pop(node, None)) is not None:
        queue = state.queues[limiter]
        _await(state, queue.pop(node).place, -1)
        if not queue:
            del state.queues[limiter]


def _await(state: State, place: e.Place, change: int) -> None:
    if parent := state.nodes.get(place.parent):
        parent.unfinished += change
    if place.hook:
        state.nodes[place.hook_of].unfinished_hooks += change


def _node_started(state: State, event: e.NodeStarted) -> None:
    place = event.place
    parent, boundary = state.nodes.get(place.parent), state.nodes.get(place.boundary)
    precedent = state.precedents.pop(event.node, None)
    node = Node(
        *(event.node, event.id, event.type, event.phase, place, event.display_name, event.template, event.message),
        inputs=event.inputs,
        outputs=event.outputs,
        started=precedent.started if precedent else state.time,
        precedent=precedent,
        parent=parent,
        boundary=boundary,
        depth=boundary.depth + 1 if boundary else 0,
        in_exit_handler=place.hook == EXIT_HOOK or (parent is not None and parent.in_exit_handler),
    )
    _dequeue(state, node.name)
    state.nodes[node.name] = state.open_nodes[node.name] = node
    state.ids.add(node.id)
    for earlier in place.after:
        state.nodes[earlier].children.append(node)
    if parent and not place.hook:
        parent.members.append(node)
    if node.type is NodeType.SUSPEND:
        state.suspended_nodes[node.name] = node
    _count(state, node, +1)
    if node.finished:
        _close(state, node)


def _node_changed(state: State, event: e.NodeChanged) -> None:
    node = state.nodes[event.node]
    node.phase, node.message, node.outbound, node.culprits = event.phase, event.message, event.outbound, event.culprits
    node.outputs = event.outputs or node.outputs
    if node.finished:
        _close(state, node)


def _close(state: State, node: Node) -> None:
    node.finished_at = (node.precedent and node.precedent.finished) or state.time
    del state.open_nodes[node.name]
    state.suspended_nodes.pop(node.name, None)
    state.timers.pop(node.name, None)
    state.live_metrics.pop(node.name, None)
    _dequeue(state, node.name)
    _count(state, node, -1)
    if node.claim:
        state.claims.pop(node.claim.request, None)
    if node.pod:
        node.pod.job = None
        node.usage = node.pod.latest.usage if node.pod.latest else None
    if node.usage and node.parent:
        total = node.parent.usage = node.parent.usage or {}
        total |= {name: total.get(name, 0) + seconds for name, seconds in node.usage.items()}
    if node.failed:
        state.failed_nodes.append(node)
        state.deepest_failure = max(state.deepest_failure, node.depth)
        if node.boundary and node.type is not NodeType.STEP_GROUP and not (node.is_attempt or node.place.hook):
            node.boundary.failed_within += 1


def _count(state: State, node: Node, change: int) -> None:
    _await(state, node.place, change)
    if not node.stands_aside:
        _take_room(state, node, change)


def _take_room(state: State, node: Node, change: int) -> None:
    if node.type is NodeType.POD:
        state.active_pods += change
    if node.boundary and node.type in _COUNTED_BY_PARALLELISM:
        node.boundary.active_within += change


def _pod_requested(state: State, event: e.PodRequested) -> None:
    state.nodes[event.node].pod = PodState(event.name, state.version, event.job, event.adopted)


def _pod(state: State, node: str) -> PodState:
    pod = state.nodes[node].pod
    assert pod, f"{node} has no pod"
    return pod


def _pod_observed(state: State, event: e.PodObserved) -> None:
    pod = _pod(state, event.node)
    pod.job, pod.latest = None, event.pod
    if event.pod.deletion_grace is None:
        pod.before_deletion = event.pod


def _pod_gone(state: State, event: e.PodGone) -> None:
    _pod(state, event.node).gone = True


def _pod_refused(state: State, event: e.PodRefused) -> None:
    _pod(state, event.node).refusal = event.message


def _pod_stop_requested(state: State, event: e.PodStopRequested) -> None:
    _pod(state, event.node).stop_requested = True


def _resource_requested(state: State, event: e.ResourceRequested) -> None:
    state.nodes[event.node].errand = Errand(state.version, event.action)


def _errand_advanced(state: State, name: str, **progress: Any) -> None:
    node = state.nodes[name]
    assert node.errand, f"{name} acts on no resource"
    node.errand = replace(node.errand, **{"delay": ""} | progress)


def _nothing(_state: State, _event: e.Event) -> None:
    """Only the decision that follows changes anything."""


_EVOLVE: dict[type[e.Event], Callable[[State, Any], None]] = {
    e.WorkflowAdopted: _workflow_adopted,
    e.WorkflowRetried: _workflow_retried,
    e.WorkflowEdited: _workflow_edited,
    e.WorkflowDeleted: _workflow_deleted,
    e.NodeEdited: _nothing,
    e.PodObserved: _pod_observed,
    e.PodGone: _pod_gone,
    e.PodRefused: _pod_refused,
    e.ResourceLocated: lambda state, event: _errand_advanced(state, event.node, targets=event.targets),
    e.ResourceActed: lambda state, event: _errand_advanced(state, event.node, uid=event.uid),
    e.ResourceObserved: lambda state, event: _errand_advanced(state, event.node, fields=event.fields),
    e.ResourceRefused: lambda state, event: _errand_advanced(state, event.node, delay=event.message),
    e.ResourceGone: _nothing,
    e.TimerFired: _timer_fired,
    e.WorkflowStarted: _workflow_started,
    e.WorkflowFinished: _workflow_finished,
    e.DeadlinePassed: _deadline_passed,
    e.CallQueued: _call_queued,
    e.CallDropped: _call_dropped,
    e.NodeStarted: _node_started,
    e.NodeChanged: _node_changed,
    e.ConditionEvaluated: _condition_evaluated,
    e.GlobalOutputSet: _global_output_set,
    e.PodRequested: _pod_requested,
    e.PodStopRequested: _pod_stop_requested,
    e.ResourceRequested: _resource_requested,
    e.ResourceJudged: _nothing,
    e.TimerSet: _timer_set,
    e.WorkflowLabelled: _workflow_labelled,
    e.WorkflowPostponed: _workflow_postponed,
    e.NodeLetIn: _node_let_in,
    locks.LocksRequested: _locks_requested,
    locks.LocksAwaited: _locks_awaited,
    locks.LocksGranted: _locks_granted,
    locks.LocksRefused: _nothing,
    metrics.MetricEmitted: _metric_emitted,
    metrics.MetricRefused: _metric_refused,
    **recorded.EVOLVE,
}
