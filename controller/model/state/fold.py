"""The fold: applying events to a workflow's state, one by one.

Nothing here decides anything: each function writes down what its event says and keeps the indexes true.
That is why a log replays to the same state under any release, whatever has become of the rules.
"""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

from tiphys.controller.model import artifacts
from tiphys.controller.model.events import locks, metrics, operations
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.phases import UNFINISHED, NodeType, Phase
from tiphys.controller.model.state import fold_nodes, fold_pods, fold_recorded
from tiphys.controller.model.state.workflow import TARGET, State


def fold(entries: Iterable[e.Entry]) -> State:
    """Replay a stream from its first event."""
    stream = iter(entries)
    state = initial(next(stream))
    for entry in stream:  # This is `evolve`, without the cost of a call for each event.
        state.version, state.time, event = entry.seq, entry.time, entry.event
        _EVOLVE[type(event)](state, event)
    return state


def initial(entry: e.Entry) -> State:
    event = entry.event
    workflow = event.workflow if isinstance(event, e.WorkflowRetried) else event
    assert isinstance(workflow, e.WorkflowAdmitted), "a stream starts with its workflow"
    state = State(workflow, workflow.controls, entry.seq, entry.time, admitted_at=entry.time)
    state.workflow_templates = dict(workflow.workflow_templates)
    if isinstance(event, e.WorkflowRetried):
        _take_over(state, event)
    return state


def evolve(state: State, entry: e.Entry) -> None:
    """Apply one event to the state."""
    state.version, state.time = entry.seq, entry.time
    _EVOLVE[type(entry.event)](state, entry.event)


def _take_over(state: State, event: e.WorkflowAdopted | e.WorkflowRetried) -> None:
    state.started, state.prior_nodes = event.started, dict(event.prior_nodes)
    state.is_adopted = event.started is not None
    for name, node in event.prior_nodes.items():
        if node.outputs and node.phase not in UNFINISHED:
            state.prior_exports.update(node.outputs.global_names)
        elif node.outputs and node.type == NodeType.SUSPEND and node.phase is Phase.PENDING and not state.is_adopted:
            state.supplied[name] = node.outputs
            del state.prior_nodes[name]
    if outputs := event.outputs:
        state.prior_outputs = {each.name: each.value for each in outputs.parameters if each.value is not None}
        state.prior_artifacts = {each["name"]: each for each in outputs.artifacts if "name" in each}
        state.global_outputs, state.global_artifacts = dict(state.prior_outputs), dict(state.prior_artifacts)


def _workflow_retried(state: State, event: e.WorkflowRetried) -> None:
    fresh = initial(e.Entry(state.version, state.time, event))
    for field in dataclasses.fields(State):
        setattr(state, field.name, getattr(fresh, field.name))


def _log_outdated(state: State, _: e.LogOutdated) -> None:
    state.outdated = True


def _workflow_edited(state: State, event: e.WorkflowEdited) -> None:
    if event.controls.shutdown != state.controls.shutdown:
        state.shut_down_by = event.actor
    if event.controls.suspend != state.controls.suspend:
        state.suspended_by = event.actor
    state.controls, state.unapplied_edits = event.controls, event.unapplied


def _node_edited(state: State, event: e.NodeEdited) -> None:
    state.nodes[event.node].edited_by = event.actor


def _workflow_deleted(state: State, _: e.WorkflowDeleted) -> None:
    state.deleted = True


def _workflow_started(state: State, _: e.WorkflowStarted) -> None:
    state.phase, state.message, state.started = Phase.RUNNING, "", state.started or state.time


def _workflow_finished(state: State, event: e.WorkflowFinished) -> None:
    state.phase, state.message, state.finished_at = event.phase, event.message, state.time
    state.root_cause = event.root_cause
    state.timers.clear()
    state.lock_requests.clear()
    state.operations.clear()
    state.live_metrics.clear()


def _workflow_labelled(state: State, event: e.WorkflowLabelled) -> None:
    state.labels, state.annotations, state.finalizers = event.labels, event.annotations, event.finalizers
    state.collects_artifacts |= bool(event.finalizers)


def _parameter_read(state: State, event: e.ParameterRead) -> None:
    state.parameters[event.name] = event.value


def _workflow_ending(state: State, event: e.WorkflowEnding) -> None:
    state.ending = event


def _clean_up_planned(state: State, event: e.CleanUpPlanned) -> None:
    state.clean_up = event


def _operation_requested(state: State, event: operations.OperationRequested) -> None:
    state.operations[state.version] = event


def _operation_delayed(state: State, event: operations.OperationDelayed) -> None:
    state.operation_delays[event.request] = event.message


def _operation_done(state: State, event: operations.OperationDone) -> None:
    state.operation_delays.pop(event.request, None)
    state.last_operation = state.operations.pop(event.request)
    match state.last_operation.operation, event.error:
        case operations.ReadTemplate(workflow_template), "":
            state.workflow_templates.setdefault(workflow_template, event.answer)
        case operations.CreatePVC(volume, name), "":
            state.volume_claims[volume] = name
        case operations.DeletePVC(volume), "":
            del state.volume_claims[volume]
        case operations.DeleteArtifacts(deleted), "":
            state.deleted_artifacts.update(map(artifacts.key_of, deleted))
        case operations.DeleteArtifacts(), error:
            state.artifacts_error = error


def _global_artifact_set(state: State, event: e.GlobalArtifactSet) -> None:
    state.global_artifacts[event.name] = event.artifact


def _workflow_postponed(state: State, event: e.WorkflowPostponed) -> None:
    state.message = event.message


def _metric_emitted(state: State, event: metrics.MetricEmitted) -> None:
    if event.since is not None:
        state.live_metrics.setdefault(event.node, []).append(event)


def _metric_refused(state: State, event: metrics.MetricRefused) -> None:
    state.metrics_error = event.message


def _deadline_passed(state: State, _: e.DeadlinePassed) -> None:
    state.past_deadline = True


def _global_output_set(state: State, event: e.GlobalOutputSet) -> None:
    state.global_outputs[event.name] = event.value


def _condition_evaluated(state: State, event: e.ConditionEvaluated) -> None:
    if event.subject.startswith("hooks.") and not event.error:
        state.hook_inputs[event.node, event.subject] = event.resolved, event.inputs
    elif event.subject == TARGET:
        state.nodes[event.node].target = event.result


def _timer_set(state: State, event: e.TimerSet) -> None:
    state.timers.setdefault(event.node, {})[event.timer] = event.due


def _timer_fired(state: State, event: e.TimerFired) -> None:
    del state.timers[event.node][event.timer]


def _nothing(_state: State, _event: e.Event) -> None:
    """Only the decision that follows changes anything."""


_EVOLVE: dict[type[e.Event], Callable[[State, Any], None]] = {
    e.WorkflowAdopted: _take_over,
    e.WorkflowRetried: _workflow_retried,
    e.LogOutdated: _log_outdated,
    e.WorkflowEdited: _workflow_edited,
    e.WorkflowDeleted: _workflow_deleted,
    e.StatusRefused: _nothing,
    e.WorkflowForbidden: _nothing,
    e.WorkflowAborted: _nothing,
    e.NodeEdited: _node_edited,
    e.ResourceGone: _nothing,
    e.TimerFired: _timer_fired,
    e.WorkflowStarted: _workflow_started,
    e.WorkflowFinished: _workflow_finished,
    e.DeadlinePassed: _deadline_passed,
    e.ConditionEvaluated: _condition_evaluated,
    e.GlobalOutputSet: _global_output_set,
    e.ResourceJudged: _nothing,
    e.TimerSet: _timer_set,
    e.WorkflowLabelled: _workflow_labelled,
    e.WorkflowPostponed: _workflow_postponed,
    e.ParameterRead: _parameter_read,
    e.WorkflowEnding: _workflow_ending,
    e.CleanUpPlanned: _clean_up_planned,
    e.GlobalArtifactSet: _global_artifact_set,
    operations.OperationRequested: _operation_requested,
    operations.OperationDelayed: _operation_delayed,
    operations.OperationDone: _operation_done,
    locks.LocksRefused: _nothing,
    metrics.MetricEmitted: _metric_emitted,
    metrics.MetricRefused: _metric_refused,
    **fold_nodes.EVOLVE,
    **fold_pods.EVOLVE,
    **fold_recorded.EVOLVE,
}
