"""From a pod's status to its node's phase and message."""

from dataclasses import dataclass

from msgspec.structs import replace

from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.pods import EXECUTOR_ERROR_CODE, INIT, KILLED_CODES, WAIT, Container, Exit, Pod
from tiphys.controller.model.state.workflow import PodState

DELETED_MESSAGE = "pod deleted"


@dataclass(frozen=True, slots=True)
class PodOutcome:
    """The phase and message that a pod gives its node, and the rule that says so."""

    rule: Rule
    phase: Phase
    message: str = ""


def outcome_of(state: PodState) -> PodOutcome | None:
    """None while there is nothing to conclude yet."""
    pod, own = state.latest, state.own
    if pod is None:
        return PodOutcome(Rule.POD_MISSING, Phase.ERROR, DELETED_MESSAGE) if state.gone else None
    # After a forced deletion the kubelet may never report again.
    last_word = state.gone or pod.deletion_grace == 0
    if (state.gone or pod.deletion_grace is not None) and not _ended_before_deletion(state):
        rule = Rule.POD_MISSING if pod.deletion_grace is None else Rule.POD_DELETED
        return PodOutcome(rule, Phase.ERROR, DELETED_MESSAGE) if last_word or pod.ended else None
    if pod.unread and not state.gone:
        return PodOutcome(Rule.POD_OUTPUTS_UNREAD, Phase.RUNNING, f"waiting for the outputs in {pod.unread}")
    if pod.phase == "Succeeded":
        return PodOutcome(Rule.POD_SUCCEEDED, Phase.SUCCEEDED)
    if pod.phase == "Failed":
        return failure_of(pod, own)
    if last_word:
        return (
            _by_own_containers(pod, own)
            or _first_failure(pod, own)
            or PodOutcome(Rule.POD_DELETED, Phase.ERROR, DELETED_MESSAGE)
        )
    return _unfinished(pod, own)


def _ended_before_deletion(state: PodState) -> bool:
    """By the order of observations, because Kubernetes rewrites `deletionTimestamp`."""
    return state.before_deletion is not None and all(map(state.before_deletion.exit_of, state.own))


def _unfinished(pod: Pod, own: tuple[str, ...]) -> PodOutcome:
    # The phase follows the containers by about a second. A success need not wait for it; a failure does,
    # since only the phase brings the reason for an eviction or a deadline.
    early = None if pod.overdue else _by_own_containers(pod, own)
    if early and (early.phase is Phase.SUCCEEDED or not pod.ended):
        return early
    match pod.phase:
        case "Pending":
            return PodOutcome(Rule.POD_PENDING, Phase.PENDING, _pending_reason(pod))
        case "Running":
            return PodOutcome(Rule.POD_RUNNING, Phase.RUNNING)
    return PodOutcome(Rule.POD_UNKNOWN, Phase.ERROR, f"Unexpected pod phase: {pod.phase}")


def _by_own_containers(pod: Pod, own: tuple[str, ...]) -> PodOutcome | None:
    """A sidecar that a webhook injected may never exit, so only the step's own containers are waited for."""
    awaited = [container for container in pod.containers if container.name in (*own, WAIT)]
    # The other members of a set would wait for ever for one whose wrapper never ran.
    is_stuck = len(own) > 1 and any(each.exit and each.exit.reason == "StartError" for each in awaited)
    if not is_stuck and (not awaited or not all(container.exit for container in awaited)):
        return None
    # The init containers have passed. One that exits now is a native sidecar, whose exit Kubernetes disregards too.
    started = replace(pod, containers=tuple(each for each in pod.containers if not (each.waiting or each.init)))
    return _first_failure(started, own) or PodOutcome(Rule.POD_CONTAINERS_SUCCEEDED, Phase.SUCCEEDED)


def _pending_reason(pod: Pod) -> str:
    stuck = [c for c in pod.containers if c.waiting and (not c.init or c.waiting_message)]
    if stuck:
        first = min(stuck, key=lambda container: not container.waiting_message)
        return _joined(first.waiting, first.waiting_message)
    return _joined("Unschedulable", pod.unschedulable) if pod.unschedulable else ""


def failure_of(pod: Pod, own: tuple[str, ...]) -> PodOutcome:
    if pod.message:
        return PodOutcome(Rule.POD_KILLED, Phase.FAILED, pod.message)
    if found := _first_failure(pod, own):
        return found
    if all(map(pod.exit_of, own)):
        return PodOutcome(Rule.POD_CONTAINERS_SUCCEEDED, Phase.SUCCEEDED)
    return PodOutcome(Rule.POD_FAILED, Phase.FAILED, "pod failed: main container did not complete successfully")


def _first_failure(pod: Pod, own: tuple[str, ...]) -> PodOutcome | None:
    ranked = sorted(pod.containers, key=lambda c: (not c.init, c.name not in own, c.name != WAIT))
    if len(own) > 1:
        ranked.sort(key=lambda c: c.name in own and _follows_from_another(c.exit))
    return next(filter(None, (_container_failure(container, own) for container in ranked)), None)


def _follows_from_another(exit: Exit | None) -> bool:
    """A set's member that gave up on its dependency, or was stopped after another's failure, must not hide why."""
    if exit is None or exit.reason == "OOMKilled" or exit.message.startswith("failed to "):
        return False
    return exit.code in (EXECUTOR_ERROR_CODE, *KILLED_CODES)


def _container_failure(container: Container, own: tuple[str, ...]) -> PodOutcome | None:
    name, exit = container.name, container.exit
    if container.waiting:
        message = f"Pod failed before {name} container starts due to {container.waiting}: {container.waiting_message}"
        return PodOutcome(Rule.POD_NEVER_STARTED, Phase.ERROR, message)
    if exit is None or exit.code == 0:
        return None
    if name not in (*own, INIT, WAIT) and exit.code in KILLED_CODES:
        return None
    message = _joined(f"{name}: {exit.reason} (exit code {exit.code})", exit.message)
    if name in (INIT, WAIT):
        return PodOutcome(Rule.POD_HELPER_FAILED, Phase.ERROR, message)
    return PodOutcome(Rule.POD_FAILED, Phase.FAILED, message)


def _joined(head: str, detail: str) -> str:
    return f"{head}: {detail}" if detail else head


def never_started(pod: Pod, own: tuple[str, ...]) -> bool:
    """Whether its Kubernetes node, and not its step, made it fail."""
    containers = (each for each in pod.containers if each.name in own)
    return (
        pod.phase == "Failed"
        and pod.reason in ("Evicted", "NodeShutdown", "NodeAffinity", "UnexpectedAdmissionError")
        and all(each.waiting or (each.exit and each.exit.never_ran) for each in containers)
    )
