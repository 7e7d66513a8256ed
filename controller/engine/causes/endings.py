"""Why a pod failed, if neither a timer nor a shutdown ended it. Each phrase follows the node's name."""

import re
import signal

from msgspec.structs import replace

from tiphys.controller.engine.causes import messages
from tiphys.controller.engine.causes.cause import Finding, Kind
from tiphys.controller.engine.causes.hosts import describe_host, is_lost
from tiphys.controller.engine.causes.waits import describe_objects
from tiphys.controller.engine.pods.outcome import DELETED_MESSAGE
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.pods import (
    EXECUTOR_ERROR_CODE,
    INIT,
    KILLED_CODES,
    MAIN,
    WAIT,
    Container,
    Exit,
    HostCondition,
    Pod,
)
from tiphys.controller.model.state.workflow import Node, PodState
from tiphys.controller.model.times import SECOND
from tiphys.controller.model.wording import joined

_EXIT = re.compile(r"(?:([\w-]+): )?(\w*) \(exit code (\d+)\)(?:: (.*))?", re.DOTALL)
_REFUSED = re.compile(r'pods? "[^"]*" is (forbidden|invalid)|admission webhook', re.IGNORECASE)
_OWN_STORAGE = re.compile(r"exceeds the (total )?limit|exceeded its local ephemeral storage limit")
_NOT_STARTED = ("failed to find name in PATH", "failed to start command")
_KILLED = 137
_PROBE_TO_EXIT = 60 * SECOND  # The usual three failures, and the usual grace period.
_USUAL_THRESHOLD = 3
_SIGNALS = {128 + each: each.name for each in (signal.SIGILL, signal.SIGABRT, signal.SIGFPE, signal.SIGSEGV)} | {
    128 + each: each.name for each in (signal.SIGKILL, signal.SIGPIPE, signal.SIGTERM)
}


def ending_of(node: Node) -> Finding | None:
    """None if the node's message says all that is known."""
    if node.rule == Rule.RESOURCE_FAILURE_CONDITION and (action := node.resource_action):
        targets, fields = describe_objects(action)
        phrase = f"failed because {targets} met its failureCondition `{action.action.failure}`"
        return Finding(Kind.OTHER, "", phrase, quoted=fields)
    if node.rule.startswith(("resource.", "http.")):  # Their messages only imitate a container's.
        return None
    state = node.pod or PodState("", 0, None)
    pod = state.latest or Pod("", "", host=node.host)
    if node.message == DELETED_MESSAGE:
        return _deletion(pod)
    if pod.reason and pod.message:
        return _ended_by_kubelet(pod)
    if found := _EXIT.fullmatch(node.message):
        name, code = found[1] or MAIN, int(found[3])
        said = Container(name, exit=Exit(code, found[2], found[4] or ""))
        seen = (each for each in pod.containers if each.name == name and each.exit and each.exit.code == code)
        return _exit(state, pod, next(seen, said), node.finished_at or 0)
    if not state.latest and (state.refusal == node.message != "" or _REFUSED.search(node.message)):
        return Finding(*messages.refusal_in(node.message), "could not have its pod created", node.message)
    return None


def _deletion(pod: Pod) -> Finding:
    reason, _, said = pod.disruption.partition(": ")
    host = describe_host(pod)
    where = "" if host or not pod.host else f" on the node {pod.host}"
    if reason == "PreemptionByScheduler":
        return Finding(Kind.PREEMPTED, pod.host, f"lost its pod{where} to preemption", said)
    if reason or host:
        how = "was evicted" if reason == "EvictionByEvictionAPI" else "was deleted"
        kind = Kind.NODE if host or reason != "EvictionByEvictionAPI" else Kind.DELETED
        return Finding(kind, pod.host, f"lost its pod{where}, which {how}", joined("; ", host, pod.disruption))
    how = "went missing" if pod.deletion_grace is None else "was deleted"
    return Finding(Kind.DELETED, "", f"lost its pod{where}, which {how} before it finished, with no reason given")


def _ended_by_kubelet(pod: Pod) -> Finding:
    if _OWN_STORAGE.search(pod.message):
        return Finding(Kind.STORAGE_LIMIT, "", "was evicted at its own limit on storage", pod.message)
    how = "was evicted from" if pod.reason == "Evicted" else f"was ended ({pod.reason}) by"
    kind = Kind.PREEMPTED if pod.reason == "Preempting" else Kind.NODE
    detail = joined("; ", pod.message.rstrip(". "), describe_host(pod))
    return Finding(kind, pod.host, f"{how} the node {pod.host}", detail)


def _exit(state: PodState, pod: Pod, container: Container, end: int) -> Finding:
    name, exit = container.name, container.exit
    assert exit
    limit = container.memory_limit
    whose = "its memory limit" if name == MAIN else f"the memory limit of its container {name}"
    at_limit = f"{whose} of {limit}" if name == MAIN else f"{whose}, {limit}"
    if exit.reason == "OOMKilled" or (exit.reason == "StartError" and "OOM-killed" in exit.message):
        if limit:
            return Finding(Kind.MEMORY, "", f"was killed at {at_limit} (OOMKilled)")
        return Finding(Kind.MEMORY, "", f"ran out of memory: {name} was OOMKilled", describe_host(pod))
    if by_kubelet := _killed_by_kubelet(state, container, end):
        return by_kubelet
    if exit.reason in ("ContainerStatusUnknown", "Unknown") or (exit.code in KILLED_CODES and is_lost(pod)):
        detail = joined("; ", describe_host(pod), exit.message)
        return Finding(Kind.NODE, pod.host, f"lost its container {name} on the node {pod.host}", detail)
    if exit.code in KILLED_CODES and (pod.disruption or HostCondition.BEING_REMOVED in pod.host_conditions):
        detail = joined("; ", describe_host(pod), pod.disruption)
        return Finding(Kind.NODE, pod.host, f"was killed on the node {pod.host}", detail)
    if exit.code == _KILLED and limit:
        return Finding(Kind.MEMORY, "", f"was killed (exit code 137), most likely at {at_limit}", describe_host(pod))
    if exit.code == EXECUTOR_ERROR_CODE and name in (INIT, WAIT):
        kind, verb = (Kind.INPUT_ARTIFACT, "load its inputs") if name == INIT else (Kind.OUTPUT, "save its outputs")
        return Finding(kind, "", f"could not {verb}", exit.message)
    is_wrappers = exit.code == EXECUTOR_ERROR_CODE and exit.message.startswith(_NOT_STARTED)
    if is_wrappers or exit.reason in ("StartError", "ContainerCannotRun"):
        return Finding(Kind.START, "", f"could not start its container {name}", exit.message)
    signalled = f" ({_SIGNALS[exit.code]})" if exit.code in _SIGNALS else ""
    phrase = f"failed: {'its init container ' if container.init else ''}{name} exited with code {exit.code}{signalled}"
    finding = Finding(Kind.EXIT_CODE, "", phrase, quoted=exit.message, output_of=name)
    if exit.code in KILLED_CODES and pod.host_conditions:
        return replace(finding, kind=Kind.NODE, subject=pod.host, detail=describe_host(pod))
    return finding


def _killed_by_kubelet(state: PodState, container: Container, end: int) -> Finding | None:
    """Kubernetes says that it kills a container only in an Event that is no Warning, so this goes by the times."""
    assert container.exit
    about_it = [(time, each) for time, each in state.warnings if each.container in ("", container.name)]
    if any(each.reason == "FailedPostStartHook" for _, each in about_it):
        return Finding(Kind.START, "", f"was killed because the postStart hook of {container.name} failed")
    for probe in "Liveness", "Startup":
        if not (failures := [(time, each) for time, each in about_it if each.message.startswith(f"{probe} probe")]):
            continue
        (first, _), (last, warning) = failures[0], failures[-1]
        # A repeat is logged only after as long again as all before it took.
        is_recent = end - last <= last - first + _PROBE_TO_EXIT
        was_killed = container.exit.code in KILLED_CODES or (probe == "Liveness" and warning.count >= _USUAL_THRESHOLD)
        if is_recent and was_killed:
            said, _, output = warning.message.partition(": ")
            limit = container.exit.code == _KILLED and container.memory_limit
            unless = f", unless it met its memory limit of {limit}" if limit else ""
            return Finding(
                Kind.PROBE, "", f"had its container {container.name} killed by the kubelet{unless}", said, output
            )
    return None


def earlier_failure(node: Node) -> str:
    """A sentence about a sidecar that died while the step went on."""
    if not (node.pod and (pod := node.pod.latest)):
        return ""
    own = [each for each in pod.containers if each.name in node.pod.own]
    end = node.pod.stopped_at or min((each.finished for each in own), default=0)
    for each in (*pod.containers, *(node.pod.undisturbed or pod).containers):
        is_sidecar = not each.init and each.name not in (*node.pod.own, WAIT) and not node.message.startswith(each.name)
        if is_sidecar and each.exit and each.exit.code and 0 < each.finished < end - SECOND:
            how = f"been OOMKilled at {each.memory_limit or 'no limit'}" if each.exit.reason == "OOMKilled" else ""
            return f"Before that, its sidecar {each.name} had {how or f'exited with code {each.exit.code}'}"
    return ""
