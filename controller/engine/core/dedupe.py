"""Dropping observations that say nothing new. Watches repeat themselves, and echo the controller's own writes."""

from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.locks import LocksAwaited, LocksGranted, LocksRefused
from tiphys.controller.model.events.operations import OperationDelayed, OperationDone
from tiphys.controller.model.phases import UNFINISHED
from tiphys.controller.model.pods import Pod
from tiphys.controller.model.resources import ResourceAction
from tiphys.controller.model.state.workflow import Node, PodState, State

MAX_WARNINGS_PER_POD = 20
MAX_WARNINGS_PER_WORKFLOW = 2000


def is_new(state: State, observation: e.Observation) -> bool:
    if state.finished:
        return isinstance(observation, e.WorkflowRetried | e.LogOutdated)
    if state.is_abandoned and not _matters_when_abandoned(state, observation):
        return False
    match observation:
        case e.WorkflowDeleted():
            return not state.deleted
        case e.StatusRefused() | e.WorkflowAborted(is_last=False):
            return not state.ending
        case e.WorkflowAdopted():
            return state.started is None
        case e.WorkflowEdited(controls, unapplied):
            return (controls, unapplied) != (state.controls, state.unapplied_edits)
        case LocksAwaited(request=request) | LocksGranted(request=request) | LocksRefused(request=request):
            lock_request = state.lock_requests.get(request)
            return lock_request is not None and not lock_request.granted and observation != lock_request.awaited
        case OperationDone(request=request):
            return request in state.operations
        case e.TimerFired(name, timer):
            return timer in state.timers.get(name, ())
        case e.NodeEdited(name) if (node := state.suspended_nodes.get(name)) and not node.waits_for_lock:
            known = {(output.name, output.value) for output in (node.outputs.parameters if node.outputs else ())}
            changed = observation.phase not in UNFINISHED or observation.message not in ("", node.message)
            return changed or not known.issuperset(observation.supplied.items())
        case e.PodObserved(name) | e.PodGone(name) | e.PodRefused(name):
            return _is_new_for_pod(state.open_nodes.get(name), observation)
        case e.PodStopRefused(name) if name in state.stopping and (pod := state.nodes[name].pod):
            return not pod.stop_refusal
        case (
            e.ResourceLocated(name)
            | e.ResourceActed(name)
            | e.ResourceObserved(name)
            | e.ResourceGone(name)
            | e.ResourceRefused(name)
        ) if (node := state.open_nodes.get(name)) and node.resource_action:
            return _is_new_for_resource(node.resource_action, observation)
    is_final = isinstance(observation, e.WorkflowForbidden | e.WorkflowAborted | e.LogOutdated)
    return is_final or _is_new_evidence(state, observation)


def _is_new_evidence(state: State, observation: e.Observation) -> bool:
    match observation:
        case OperationDelayed(request=request):
            return request in state.operations and request not in state.operation_delays
        case e.WarningObserved(name) if (node := state.nodes.get(name)) and node.pod and node.pod.latest:
            return observation.pod_uid == node.pod.latest.uid and is_new_warning(state, node.pod, observation)
    return False


def is_new_warning(state: State, pod: PodState, warning: e.WarningObserved) -> bool:
    has_room = len(pod.warnings) < MAX_WARNINGS_PER_POD and state.warning_count < MAX_WARNINGS_PER_WORKFLOW
    return has_room and all(known != warning for _, known in pod.warnings)


def _matters_when_abandoned(state: State, observation: e.Observation) -> bool:
    """An abandoned workflow logs little, since a pod whose status keeps changing may be why it was abandoned."""
    match observation:
        case e.PodObserved(name, pod) if name in state.stopping and (known := state.nodes[name].pod):
            return known.latest is None or pod.ended or pod.deletion_grace != known.latest.deletion_grace
        case e.PodGone() | e.PodStopRefused() | e.TimerFired() | e.WorkflowDeleted() | e.LogOutdated():
            return True
        case e.WorkflowAborted(is_last=True):
            return True
    return False


def _is_new_for_pod(node: Node | None, observation: e.PodObserved | e.PodGone | e.PodRefused) -> bool:
    if node is None or node.pod is None or node.resource_action:
        return False
    latest = node.pod.latest
    match observation:
        case e.PodObserved(pod=Pod(uid=uid)) | e.PodGone(uid=uid) if uid and uid == node.pod.replaces:
            return False
        case e.PodObserved(pod=pod) if latest:
            stale = pod.deletion_grace is None and latest.deletion_grace is not None
            return pod != latest and pod.uid == latest.uid and not stale
        case e.PodRefused():  # A quota's message changes with every other pod, so only the first is kept.
            return latest is None and not (node.pod.stop_requested or (observation.transient and node.pod.refusal))
    return True


def _is_new_for_resource(resource_action: ResourceAction, observation: e.Observation) -> bool:
    match observation:
        case e.ResourceObserved(fields=fields):
            # Compared as text, since 1 and true are the same to `==`.
            return bool(resource_action.delay) or repr(fields) != repr(resource_action.fields)
        case e.ResourceRefused(transient=True):
            return not resource_action.delay
    return True
