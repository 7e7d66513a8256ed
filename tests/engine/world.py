"""Scripts for what the world does to a pod, a resource or the workflow.

A script is commands separated by `;`. Each gives the engine one observation, except `wait` and those that
prepare an outcome: `print`, `write`, `lose`, `respond`, `withhold` and `output`.
A script that stops short leaves its pod or resource as it is for ever.
A pod that is told to stop does so at once, unless its script says `deaf`, and then the script goes on.
"""

import json
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.locks import LocksGranted
from tiphys.controller.model.events.operations import Operation, OperationDone
from tiphys.controller.model.events.values import Actor
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.pods import MAIN, CollectedOutputs, Container, Exit, Pod, PodRequest
from tiphys.controller.model.resources import Target
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.times import SECOND

START = 1_700_000_000 * SECOND
DEFAULT_POD = "run; wait 1; exit 0"
DEFAULT_DAEMON = "run; ready"
DEFAULT_RESOURCE = "locate; act; show {}"

Timeline = Iterable[tuple[int, e.Observation]]  # With the milliseconds since the script began.


def _commands(script: str) -> Iterator[tuple[int, str, str]]:
    elapsed = 0
    for command in filter(None, map(str.strip, script.split(";"))):
        verb, _, text = command.partition(" ")
        if verb == "wait":
            elapsed += round(float(text) * SECOND)
        else:
            yield elapsed, verb, text


def pod_timeline(node: str, pod_request: PodRequest, script: str, restarts: int = 0) -> Timeline:
    """Unless told to `print` or `write`, a pod prints its arguments and writes them to each output path."""
    stdout = " ".join(map(str, pod_request.spec["containers"][0].get("args") or []))
    files = dict.fromkeys(pod_request.output_paths, stdout)
    pod = Pod(f"uid-of-{node}" + "'" * restarts, "Pending")
    code = 200
    lost = {}
    unread = ""
    withheld = None
    for elapsed, verb, text in _commands(script):
        first, _, rest = text.partition(" ")
        match verb:
            case "withhold":  # After it exits, its outputs cannot be read until `report`.
                unread = text
            case "report":
                pod = replace(pod, collected=withheld, unread="")
                yield elapsed, e.PodObserved(node, pod)
            case "deaf":
                pass
            case "resist":
                yield elapsed, e.PodStopRefused(node, text)
            case "print":
                stdout = text
            case "respond":
                code = int(text)
            case "lose":
                lost = lost | {first: rest}
            case "write":
                files = {path: old for path, old in files.items() if path != first} | ({first: rest} if rest else {})
            case "refuse" | "delay":
                yield elapsed, e.PodRefused(node, text, transient=verb == "delay")
            case "gone":
                yield elapsed, e.PodGone(node)
            case "warn":
                yield elapsed, e.WarningObserved(node, pod.uid, first, rest)
            case _:
                pod = _changed(pod, verb, text, pod_request)
                if verb == "exit" and pod_request.has_outputs:
                    result = f"{stdout}\n" if pod_request.capture_result else None
                    artifacts = (*pod_request.artifacts, *pod_request.logs.values())
                    saved = tuple(each["name"] for each in artifacts if each["name"] not in lost)
                    withheld = CollectedOutputs(result, files, saved=saved, unsaved=lost, status_code=code)
                    pod = replace(pod, collected=None if unread else withheld, unread=unread)
                yield elapsed, e.PodObserved(node, pod)


def stopped(node: str, pod: Pod | None, pod_request: PodRequest) -> e.Observation:
    return e.PodObserved(node, _changed(pod, "exit", "143", pod_request)) if pod else e.PodGone(node)


def _changed(pod: Pod, verb: str, text: str, pod_request: PodRequest) -> Pod:
    first, _, rest = text.partition(" ")
    match verb:
        case "stuck":
            return replace(pod, containers=(Container(MAIN, waiting=first, waiting_message=rest),))
        case "abandon":  # The kubelet gives up on containers that it never started.
            exit = Exit(137, "ContainerStatusUnknown", never_ran=True)
            return replace(
                pod, phase="Failed", containers=tuple(Container(each, exit=exit) for each in pod_request.own)
            )
        case "place":
            return replace(pod, host="host")
        case "run":
            return replace(pod, phase="Running", host=text or "host", containers=tuple(map(Container, pod_request.own)))
        case "inject":  # A sidecar, as a webhook would.
            return replace(pod, containers=(*pod.containers, Container(first)))
        case "ready":
            return replace(pod, ip="10.0.0.1")
        case "end":  # Of one container of a containerSet.
            ended = Container(first, exit=Exit(int(rest), "Error" if int(rest) else "Completed"))
            return replace(pod, containers=tuple(ended if each.name == first else each for each in pod.containers))
        case "exit":
            exit = Exit(int(first), rest or ("Error" if int(first) else "Completed"))
            ended = tuple(Container(name, exit=pod.exit_of(name) or exit) for name in pod_request.own)
            phase = "Failed" if any(each.exit.code for each in ended) else "Succeeded"
            return replace(pod, phase=phase, containers=ended)
        case "phase":
            return replace(pod, phase=text)
        case "evict":
            return replace(pod, phase="Failed", reason="Evicted", message=text)
        case "delete":
            return replace(pod, deletion_grace=int(text or 30))
    return _with_evidence(pod, verb, text)


def _with_evidence(pod: Pod, verb: str, text: str) -> Pod:
    match verb:
        case "unschedulable":
            return replace(pod, unschedulable=text)
        case "tail":
            return replace(pod, last_output=text)
        case "trouble":  # Of its Kubernetes node.
            return replace(pod, host_conditions=tuple(text.split()))
        case "disrupt":
            return replace(pod, disruption=text)
        case "scheduled":  # So many seconds after the run began.
            return replace(pod, unschedulable="", host="host", scheduled=START + int(text) * SECOND)
        case "since":  # Its containers have run since then.
            started = START + int(text) * SECOND
            return replace(pod, containers=tuple(replace(each, started=started) for each in pod.containers))
        case "sidecar":  # It was OOMKilled then.
            dead = Container(
                "db", exit=Exit(137, "OOMKilled"), finished=START + int(text) * SECOND, memory_limit="64Mi"
            )
            return replace(pod, containers=(*pod.containers, dead), last_output="from db", output_of="db")
        case "killed":  # By SIGKILL, under this memory limit.
            main = Container(MAIN, exit=Exit(137, "Error"), memory_limit=text)
            return replace(pod, phase="Failed", containers=(main,))
    raise ValueError(f"a pod cannot {verb}")


def resource_timeline(node: str, script: str) -> Timeline:
    outputs: dict[str, str] = {}
    for elapsed, verb, text in _commands(script):
        match verb:
            case "output":
                outputs = outputs | dict([text.split(" ", 1)])
            case "locate":
                yield elapsed, e.ResourceLocated(node, (Target("v1", "Thing", "things", "it", "ns"),))
            case "act":
                yield elapsed, e.ResourceActed(node, "" if text == "on nothing" else "uid-of-it")
            case "show":
                yield elapsed, e.ResourceObserved(node, json.loads(text), outputs)
            case "gone":
                yield elapsed, e.ResourceGone(node)
            case "refuse" | "delay" | "doubt":
                yield elapsed, e.ResourceRefused(node, text, transient=verb == "delay", uncertain=verb == "doubt")
            case "forbid":
                yield elapsed, e.ResourceRefused(node, text, as_pod=True)
            case _:
                raise ValueError(f"a resource cannot {verb}")


def workflow_timeline(controls: e.Controls, script: str) -> Timeline:
    """`edit FIELD JSON`, `stop USER`, `node NAME PHASE [OUTPUT=VALUE…]` and `delete`.

    `refuse`, `forbid` and `abort` take a message.
    """
    for elapsed, verb, text in _commands(script):
        match verb, *text.split():
            case "edit", field, value:
                controls = replace(controls, **{field: json.loads(value)})
                yield elapsed, e.WorkflowEdited(controls)
            case "stop", user:
                controls = replace(controls, shutdown="Stop")
                yield elapsed, e.WorkflowEdited(controls, actor=Actor(user, action="Stop", manager="argo"))
            case "node", node, phase, *supplied:
                yield elapsed, e.NodeEdited(node, Phase(phase), supplied=dict(each.split("=") for each in supplied))
            case "refuse", *_:
                yield elapsed, e.StatusRefused(text)
            case ("delete",):
                yield elapsed, e.WorkflowDeleted()
            case "abort", *_:
                yield elapsed, e.WorkflowAborted(e.AbortReason.MEMORY, text)
            case "forbid", *_:
                yield elapsed, e.WorkflowForbidden(text)
            case _:
                raise ValueError(f"a workflow cannot {verb} {text}")


def answer_to(operation: Operation, known: dict) -> OperationDone:
    """`known` has answers by `KIND NAME`, such as `ReadConfigMap settings`.

    One that starts with `!` is an error, and with `!!` a refusal for now, which lasts. A list has one answer for each
    read, and its last one stands.
    """
    name = getattr(operation, "name", getattr(operation, "workflow_template", ""))
    answer = known.get(f"{operation.__struct_config__.tag} {name}".strip())
    if isinstance(answer, list):
        answer = answer.pop(0) if answer[1:] else answer[0]
    is_error = isinstance(answer, str) and answer.startswith("!")
    return OperationDone("", 0, error=answer[1:]) if is_error else OperationDone("", 0, answer)


def grants(state: State) -> Iterator[LocksGranted]:
    """Every lock has one slot, and only this workflow wants it."""
    granted = (request for request in state.lock_requests.values() if request.granted)
    taken = {lock for request in granted for lock in request.asked.locks}
    for lock_request in state.lock_requests.values():
        if not lock_request.granted and taken.isdisjoint(lock_request.asked.locks):
            yield LocksGranted(lock_request.asked.node, lock_request.request)
        taken.update(lock_request.asked.locks)
