"""Turning one event into the links that describe it."""

from tiphys.controller.audit.describe.events import describe
from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.run_index import RunIndex, node_of
from tiphys.controller.audit.explain.sentences import conditions, locks, operations, pods
from tiphys.controller.audit.explain.sentences.placeholders import decision_sentence
from tiphys.controller.model.actors import describe_actor, labelled, user_of
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.events.operations import OperationDone
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Outputs, Timer
from tiphys.controller.model.spec.base import Controls
from tiphys.controller.model.wording import (
    clipped,
    counted,
    format_duration,
    format_value,
    joined,
    listed,
    sentence,
)

_MAX_HTTP_BODY_LINES = 5


def links_for(index: RunIndex, entry: e.Entry) -> list[Link]:
    event = entry.event
    name = node_of(event)
    if isinstance(event, e.Decision):
        return [decision_link(index, entry)]
    if isinstance(event, locks.LockResult):
        return [locks.result_link(index, entry, event)]
    if isinstance(event, OperationDone):
        return [operations.result_link(index, entry)]
    if isinstance(event, e.PodObserved | e.PodGone) and (pod := index.state.nodes[name].pod):
        return pods.links_of(pod.name, _pod_observations_until(index, entry))
    return [Link(entry.seq, entry.time, name, "observed", sentence(_observation_sentence(index, entry)))]


def _pod_observations_until(index: RunIndex, last: e.Entry) -> list[e.Entry]:
    """Only those of the latest pod, since an evicted one may have been replaced."""
    name = node_of(last.event)
    requested_at = max((each.seq for each in index.all_of(name, e.PodRequested) if each.seq < last.seq), default=0)
    return [each for each in index.all_of(name, e.PodObserved, e.PodGone) if requested_at < each.seq <= last.seq]


def decision_link(index: RunIndex, entry: e.Entry) -> Link:
    text = decision_sentence(index, entry)
    return Link(entry.seq, entry.time, node_of(entry.event), "decided", text, details_for(index, entry))


def inferred_link(entry: e.Entry, node: str, text: str, details: tuple[str, ...] = ()) -> Link:
    """A link that no single event states, such as why something has not happened. `entry` is the most relevant one."""
    return Link(entry.seq, entry.time, node, "inferred", sentence(text), details)


def details_for(index: RunIndex, entry: e.Entry) -> tuple[str, ...]:
    match entry.event:
        case e.ConditionEvaluated():
            return conditions.details_of(index, entry)
        case e.ResourceJudged(clauses=clauses):
            return conditions.resource_details(index, clauses) + _shared_clauses(entry.event)
        case e.NodeChanged(rule=Rule.HTTP_FAILED, outputs=Outputs(result=str(body))):
            return tuple(f"| {line}".rstrip() for line in clipped(body.strip()).splitlines()[:_MAX_HTTP_BODY_LINES])
    return ()


def _shared_clauses(event: e.ResourceJudged) -> tuple[str, ...]:
    """Otherwise a true failure clause beside a step that goes on would look like a mistake."""
    holding = [clause.text for clause in event.clauses if clause.condition == "failure" and clause.holds]
    if event.outcome == "failed" or not holding:
        return ()
    return (f"{listed(holding)} is not enough to fail it: a clause that success needs too only guards the others.",)


def _lifecycle_sentence(event: e.Event) -> str:
    match event:
        case e.LogOutdated():
            return "The Lease showed that another controller had acted since, or that this log is an older copy"
        case e.WorkflowAborted(message=message):
            return f"The controller could not go on with the workflow: {clipped(message)}"
        case e.WorkflowRetried(taken_back=True):
            return f"The workflow was taken back with {counted(len(event.prior_nodes), 'node')}, as its status had them"
        case e.WorkflowRetried():
            actor = labelled(event.workflow.labels, "actor")
            who = (actor.action == "Retry" and user_of(actor)) or "Someone"
            return f"{who} retried the workflow, keeping {counted(len(event.prior_nodes), 'node')}"
        case e.WorkflowAdopted():
            return f"The workflow arrived with {counted(len(event.prior_nodes), 'node')}, whose past is not in this log"
    return "The Workflow object was deleted"


def _observation_sentence(index: RunIndex, entry: e.Entry) -> str:
    event = entry.event
    node = index.label(node_of(event))
    match event:
        case e.WorkflowAdmitted():
            submitted = joined(" by ", "The workflow was submitted", user_of(labelled(event.labels, "creator")))
            return joined(" with ", submitted, _changes(Controls(), event.controls))
        case e.WorkflowEdited(controls):
            changes = _changes(index.controls_at(entry.seq - 1), controls)
            ignored = event.unapplied and f"changes to {listed(event.unapplied)} were not applied"
            return joined(
                ": ",
                joined(" by ", "The Workflow was edited", describe_actor(event.actor) if event.actor else ""),
                joined("; ", changes, ignored or ""),
            )
        case e.LogOutdated() | e.WorkflowRetried() | e.WorkflowAdopted() | e.WorkflowDeleted() | e.WorkflowAborted():
            return _lifecycle_sentence(event)
        case e.WorkflowForbidden(message):
            return f"The workflow was found to violate workflowRestrictions: {clipped(message)}"
        case e.NodeEdited(phase=phase, supplied=supplied):
            values = ", ".join(f"{name} = {format_value(value)}" for name, value in supplied.items())
            return joined(", with ", joined(" by ", f"{node} was set to {phase}", describe_actor(event.actor)), values)
        case e.PodRefused(message=message) | e.ResourceRefused(message=message):
            return f"The request for {node} was answered: {clipped(message)}"
        case e.PodStopRefused(message=message):
            return f"The request to stop the pod of {node} was answered: {clipped(message)}"
        case e.StatusRefused(message):
            return clipped(message)
        case e.ResourceLocated(targets=targets):
            return f"The action of {node} was found to concern {listed([str(each) for each in targets]) or 'no object'}"
        case e.ResourceActed():
            return f"The API server accepted the action of {node}"
        case e.ResourceObserved(fields=fields):
            values = ", ".join(f"{name} = {format_value(value)}" for name, value in fields.items())
            return joined(" with ", f"The object of {node} was seen", clipped(values))
        case e.ResourceGone():
            return f"The object of {node} was found deleted"
        case e.TimerFired(name, timer):
            return f"The {timer} timer of {node or 'the workflow'} fired{_since_set(index, entry, name, timer)}"
    return joined(": ", f"{event.KIND} was observed", clipped(describe(event)))


def _changes(old: Controls, new: Controls) -> str:
    before, after = to_plain(old), to_plain(new)
    changed = (name for name in before | after if before.get(name) != after.get(name))
    return ", ".join(
        f"spec.{name} = {format_value(after[name])}" if name in after else f"spec.{name} unset" for name in changed
    )


def _since_set(index: RunIndex, fired: e.Entry, node: str, timer: Timer) -> str:
    for entry in reversed(index.entries_about(node)):
        if entry.seq < fired.seq and isinstance(entry.event, e.TimerSet) and entry.event.timer is timer:
            return f", {format_duration(fired.time - entry.time)} after it was set"
    return ""
