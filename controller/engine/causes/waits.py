"""What a node is stuck on, or was when it was ended from outside, and for how long."""

from dataclasses import dataclass

from msgspec.structs import replace

from tiphys.controller.engine.causes import messages
from tiphys.controller.engine.causes.cause import Finding, Kind
from tiphys.controller.engine.causes.data_flow import DataFlow
from tiphys.controller.engine.causes.hosts import describe_host, is_lost
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.model.events.locks import LocksAwaited
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.events.workflow import WarningObserved
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.pods import INIT, KILLED_CODES, MAIN, PULL_FAILURES, WAIT, Container, Pod
from tiphys.controller.model.resources import ResourceAction
from tiphys.controller.model.state.workflow import Node, PodState, State
from tiphys.controller.model.status.workflow import holder_of
from tiphys.controller.model.times import SECOND
from tiphys.controller.model.wording import MAX_NAMED, format_duration, format_value, joined, listed

_ROUTINE_WAITS = ("ContainerCreating", "PodInitializing", "Waiting")
_VOLUME_WARNINGS = ("FailedMount", "FailedAttachVolume", "FailedMapVolume")
_GENERIC_TIMEOUT = "Unable to attach or mount volumes"
_SANDBOX_WARNINGS = ("FailedCreatePodSandBox", "NetworkNotReady", "FailedCreatePodContainer")
# A warning that goes on is logged again after ever longer pauses, so its last entry is never this early in a wait.
_STALE_FRACTION = 8
_STALE_AFTER = 20 * SECOND


@dataclass(frozen=True, slots=True)
class Wait:
    """The finding's phrase follows "waited for", and is empty if the step was simply running."""

    finding: Finding
    duration: int


def wait_of(state: State, node: Node) -> Wait:
    end = node.finished_at or state.time
    if node.pod and node.pod.stopped_at:
        end = min(end, node.pod.stopped_at)
    finding, since = _finding(state, node, end)
    return Wait(finding, max(end - max(since, node.started), 0))


def longest_earlier_wait(node: Node) -> Wait | None:
    """Of those that its pod had got past."""
    if not (node.pod and (seen := node.pod.undisturbed)):
        return None
    pod, waits = node.pod, []
    if (caller := node.caller).lock_request:
        locks = listed([str(lock) for lock in caller.lock_request.asked.locks])
        granted = caller.members[0].started if node.is_attempt else pod.requested_at
        waits.append(Wait(Finding(Kind.LOCK, locks, f"the lock {locks}"), granted - caller.started))
    if pod.refusal:
        waits.append(Wait(refusal_wait("its pod to be created", pod.refusal), pod.first_seen_at - pod.requested_at))
    if seen.scheduled:
        unscheduled = replace(seen, unschedulable=pod.unschedulable)
        waits.append(Wait(_scheduling_wait(pod, unscheduled), seen.scheduled - pod.first_seen_at))
        if started := min(filter(None, (each.started for each in seen.containers)), default=0):
            waits.append(Wait(_creation_wait(pod, seen, started, seen.scheduled), started - seen.scheduled))
    return max(waits, key=lambda wait: wait.duration, default=None)


def lock_wait(state: State, awaited: LocksAwaited) -> Finding:
    """Only the holders in the workflow's own namespace are named."""
    lock, namespace = awaited.lock, state.workflow.namespace
    if lock.is_slot:
        return Finding(Kind.LOCK, str(lock), "a place under the controller's limits on parallelism")
    own = [each for each in awaited.holders if each.startswith(f"{namespace}/")][:MAX_NAMED]
    held = f"it was held by {listed(own)}" if own else "it was held in another namespace" if awaited.holders else ""
    if not (awaited.limit or awaited.holders) and lock.namespace == namespace:  # Others' limits may be masked.
        held = "its limit is 0"
    elif (holder := _enclosing_holder(state, awaited)) and awaited.limit == 1:
        held = f"it was held by {holder}, which waits for this step, so this is a deadlock"
    detail = "the controller could not use its database" if awaited.is_unreachable else held
    return Finding(Kind.LOCK, str(lock), f"the {'mutex' if lock.is_mutex else 'semaphore'} {lock}", detail)


def _enclosing_holder(state: State, awaited: LocksAwaited) -> str:
    node = state.nodes.get(awaited.node)
    if node and holder_of(state, WORKFLOW) in awaited.holders:
        return "the workflow itself"
    while node and (node := node.parent):
        if holder_of(state, node.name) in awaited.holders:
            return f"the template {node.template}"
    return ""


def refusal_wait(what: str, message: str) -> Finding:
    return Finding(*messages.refusal_in(message), what, message)


def _finding(state: State, node: Node, end: int) -> tuple[Finding, int]:
    """With the time since when, or 0 for the node's start."""
    if node.lock_request and node.lock_request.awaited:
        return lock_wait(state, node.lock_request.awaited), 0
    if state.recorded and (lock := state.recorded.nodes[node.name].lock):
        return Finding(Kind.LOCK, lock, f"the lock {lock}"), 0
    if node.type is NodeType.SUSPEND:
        written = DataFlow(state).suspend_duration(node)
        timer = "" if not written else "its duration" if OPEN in written else f"its duration of {written}"
        return Finding(Kind.SUSPENDED, "", f"{timer} to pass" if timer else "someone to resume it"), 0
    if node.resource_action:
        return _resource_wait(node.resource_action), 0
    if (pod := node.pod) is None:
        return Finding(Kind.TIMEOUT, "", "its turn to start"), 0
    if (seen := pod.undisturbed or pod.latest) is None:
        what = "its pod to be created"
        return refusal_wait(what, pod.refusal) if pod.refusal else Finding(Kind.TIMEOUT, "", what), pod.requested_at
    finding, since = _pod_wait(pod, seen, end) if seen.host else (_scheduling_wait(pod, seen), 0)
    # The kubelet's clock is not ours.
    return finding, since if pod.requested_at < since < end else pod.requested_at


def describe_objects(action: ResourceAction) -> tuple[str, str]:
    """Their names, and the fields that the conditions read."""
    targets = listed([str(target) for target in action.targets or ()]) or "its object"
    return targets, ", ".join(f"{name} = {format_value(value)}" for name, value in (action.fields or {}).items())


def _resource_wait(action: ResourceAction) -> Finding:
    if action.delay:
        return refusal_wait("the API server to accept its action", action.delay)
    targets, seen = describe_objects(action)
    quoted = f"it was last seen with {seen}" if seen else ""
    what = f"{targets} to meet `{action.action.success}`" if action.action.success else targets
    return Finding(Kind.TIMEOUT, "", what, "" if seen else "none of the fields that it reads was set", quoted)


def _scheduling_wait(pod: PodState, seen: Pod) -> Finding:
    if seen.gates:
        gates = listed(seen.gates)
        return Finding(Kind.SCHEDULING, gates, f"the scheduling gate {gates} to be removed")
    if claim := next((warning for _, warning in reversed(pod.warnings) if warning.claim), None):
        is_only_reason = not seen.unschedulable or "olume" in seen.unschedulable
        if is_only_reason:
            return _claim_wait(claim)
    said = seen.unschedulable or next((each.message for each in _warnings(pod, "FailedScheduling")), "")
    if not said:
        scheduler = f"the scheduler {seen.scheduler}" if seen.scheduler else "the scheduler"
        return Finding(Kind.SCHEDULING, seen.scheduler, f"an answer from {scheduler}")
    kind = Kind.VOLUME if messages.object_in(said) else Kind.SCHEDULING
    subject = messages.object_in(said) or messages.without_counts(said)
    return Finding(kind, subject, "a node that fits", messages.without_advice(said))


def _claim_wait(warning: WarningObserved) -> Finding:
    what = f"its PersistentVolumeClaim {warning.claim}"
    return Finding(Kind.VOLUME, f"persistentvolumeclaim/{warning.claim}", what, warning.message)


def _warnings(pod: PodState, *reasons: str) -> list[WarningObserved]:
    """Latest first."""
    return [warning for _, warning in reversed(pod.warnings) if warning.reason in reasons]


def _pod_wait(pod: PodState, seen: Pod, end: int) -> tuple[Finding, int]:
    if pod.latest and is_lost(pod.latest):
        return Finding(Kind.NODE, seen.host, "its pod to end", describe_host(pod.latest)), seen.scheduled
    waiting = [each for each in seen.containers if each.waiting]
    ready_since = max((each.finished for each in seen.containers if each.init), default=0) or seen.scheduled
    if blocked := next((each for each in waiting if each.waiting not in _ROUTINE_WAITS), None):
        return _container_wait(pod, blocked), ready_since
    # The controller that a recorder watches kills containers without a word to the pod.
    revived = (replace(each, exit=None) if _was_killed(each) else each for each in seen.containers)
    running = replace(seen, containers=tuple(revived)).running
    # A member of a container set runs, in silence, while it waits for others.
    spoke = pod.latest.output_of if pod.latest and pod.latest.output_of in pod.own else ""
    at_work = next((each for each in running if each.name == spoke), running[0] if running else None)
    is_starting = any(not each.init and each.waiting == "ContainerCreating" for each in waiting)
    if at_work is None or is_starting:
        return _creation_wait(pod, seen, end, ready_since), ready_since
    if at_work.name == WAIT:
        return Finding(Kind.OUTPUT, "", "its outputs to be saved"), max(each.finished for each in seen.containers)
    return replace(_running(pod, at_work), output_of=at_work.name), at_work.started


def _was_killed(container: Container) -> bool:
    return not container.init and container.exit is not None and container.exit.code in KILLED_CODES


def _container_wait(pod: PodState, container: Container) -> Finding:
    said = container.waiting_message or container.waiting
    if container.waiting in PULL_FAILURES:
        # The status alternates between the error and the pause after it.
        errors = (each.message for each in _warnings(pod, "Failed") if each.message.startswith("Failed to pull"))
        said = next(errors, said) if container.waiting == "ImagePullBackOff" else said
        secrets = next((each.message for each in _warnings(pod, "FailedToRetrieveImagePullSecret")), "")
        what = joined(" ", "the image", container.image, "to be pulled")
        return Finding(Kind.IMAGE, container.image, what, joined("; ", secrets.rstrip("."), said))
    if container.waiting == "CrashLoopBackOff":
        return Finding(Kind.START, "", f"its sidecar {container.name} to stop crashing", said, output_of=container.name)
    return Finding(Kind.CONFIG, messages.object_in(said), f"its container {container.name} to be created", said)


def _creation_wait(pod: PodState, seen: Pod, end: int, since: int) -> Finding:
    # The kubelet follows a volume's own error with one that only says that time is up.
    for time, warning in sorted(pod.warnings, key=lambda each: (_GENERIC_TIMEOUT in each[1].message, -each[0])):
        if warning.reason in _VOLUME_WARNINGS:
            named = messages.object_in(warning.message)
            kind = Kind.CONFIG if named.startswith(("secret/", "configmap/")) else Kind.VOLUME
            finding = Finding(kind, named, "a volume to be mounted", warning.message)
        elif warning.reason in _SANDBOX_WARNINGS:
            finding = Finding(Kind.NODE, seen.host, f"the node {seen.host} to set up its pod", warning.message)
        else:
            continue
        start = max(since, pod.requested_at)
        if end - time < _STALE_AFTER or (time - start) * _STALE_FRACTION > end - start:
            return finding
        said = f"the last warning, {format_duration(end - time)} before, was: {warning.message}"
        return replace(finding, phrase="its containers to be created", detail=said)
    if not seen.containers:
        return Finding(Kind.NODE, seen.host, f"the kubelet of the node {seen.host} to report on its pod")
    return Finding(Kind.START, "", f"its images to be pulled and its containers to be created on the node {seen.host}")


def _running(pod: PodState, container: Container) -> Finding:
    name = container.name
    if name == INIT:
        return Finding(Kind.INPUT_ARTIFACT, "", "its input artifacts to be loaded")
    for warning in _warnings(pod, "Unhealthy"):
        probe, _, output = warning.message.partition(": ")
        is_ready = pod.undisturbed is not None and bool(pod.undisturbed.ip)
        holds_up = probe.startswith("Startup") if container.init else pod.is_daemon and not is_ready
        if holds_up:
            what = f"its container {warning.container or name} to be ready"
            return Finding(Kind.PROBE, "", what, probe, output)
    if container.init:
        return Finding(Kind.TIMEOUT, "", f"its init container {name} to finish")
    return Finding(Kind.TIMEOUT, "", "" if name == MAIN else f"its container {name} to finish")
