"""What would be seen of a pod that ends as an outcome says."""

import graphlib
from collections.abc import Iterator

from msgspec.structs import replace

from tiphys.controller.audit.whatif.fakes.base import Case, Gap, outputs_wanted
from tiphys.controller.audit.whatif.outcomes import AssumedOutcome, BadAssumption
from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.expr.expression import parse_expr
from tiphys.controller.model.events.workflow import Observation, PodGone, PodObserved, PodRefused, PodRequested
from tiphys.controller.model.pods import CollectedOutputs, Container, Exit, Pod, PodRequest
from tiphys.controller.model.times import SECOND

LIMIT = "activeDeadlineSeconds"
OVERDUE = "DeadlineExceeded"
TERMINATED, _KILLED, _GAVE_UP = 143, 137, 64
_ADDRESS = "192.0.2.1"  # Reserved for documentation.
_MANIFEST = "{apiVersion: v1, kind: Object, metadata: {name: assumed}}"

PodCase = Case[PodRequested]


def life_of(case: PodCase, outcome: AssumedOutcome) -> Iterator[tuple[int, Observation]]:
    _check(case, outcome)
    name, pod_request, seen = case.node.name, case.request.pod_request, case.node.pod.latest if case.node.pod else None
    fresh = Pod(f"{case.request.replaces or name}+", "Pending")
    if outcome.phase == "Error":
        yield from _error(name, seen, outcome)
        return
    if outcome.phase == "Pending":
        yield 0, PodObserved(name, seen or replace(fresh, unschedulable=outcome.message))
        return
    pod = replace(seen or fresh, phase="Running", containers=tuple(map(Container, pod_request.own)), unschedulable="")
    yield 0, PodObserved(name, pod)
    limit, serves = pod_request.spec.get(LIMIT), pod_request.daemon and outcome.phase == "Succeeded"
    if serves and (limit is None or outcome.after <= limit * SECOND):
        yield outcome.after, PodObserved(name, replace(pod, ip=pod.ip or _ADDRESS))
    if limit is not None and (serves or outcome.phase == "Running" or outcome.after > limit * SECOND):
        message = "Pod was active on the node longer than the specified deadline"
        killed = replace(_exited(case, pod, TERMINATED, AssumedOutcome()), reason=OVERDUE, message=message)
        yield limit * SECOND, PodObserved(name, killed)
    elif not serves and outcome.phase != "Running":
        yield outcome.after, PodObserved(name, _ended(case, pod, outcome))


def stopped(case: PodCase) -> PodObserved | PodGone:
    """It goes at once, having saved its artifacts and logs."""
    assert case.node.pod
    if not case.node.pod.latest:
        return PodGone(case.node.name)
    return PodObserved(case.node.name, _exited(case, case.node.pod.latest, TERMINATED, AssumedOutcome()))


def _check(case: PodCase, outcome: AssumedOutcome) -> None:
    outcome.refuse("a pod", "fields")
    if not case.template.http:
        outcome.refuse("anything but an http template", "status", "headers")
    if not (members := case.request.pod_request.members):
        outcome.refuse("anything but a containerSet", "containers")
    if strange := sorted(outcome.containers.keys() - members):
        raise BadAssumption(f"it has no container '{strange[0]}'")


def _paths(case: PodCase) -> dict[str, str]:
    sources = {output.name: output.value_from for output in case.template.outputs.parameters}
    return {name: case.scope.text(source.path) for name, source in sources.items() if source and source.path}


def with_outputs(case: PodCase, known: list[str]) -> str:
    return outputs_wanted(list(_paths(case)), *known, *["result: VALUE"] * case.request.pod_request.capture_result)


def _error(name: str, seen: Pod | None, outcome: AssumedOutcome) -> Iterator[tuple[int, Observation]]:
    """A pod that cannot be created, or else one that is lost."""
    if seen is None:
        yield outcome.after, PodRefused(name, outcome.message or "assumed error")
    else:
        yield outcome.after, PodObserved(name, replace(seen, deletion_grace=0))


def _ended(case: PodCase, pod: Pod, outcome: AssumedOutcome) -> Pod:
    match outcome.phase:
        case "deleted":
            return replace(_exited(case, pod, outcome.exit or TERMINATED, outcome), deletion_grace=30)
        case "evicted":
            message = outcome.message or "The node was low on resource: memory."
            return replace(_exited(case, pod, outcome.exit or _KILLED, outcome), reason="Evicted", message=message)
        case _ if case.template.http and not outcome.exit:
            return _exited(case, pod, 0, _with_response(case, outcome))
        case "Failed":
            return _exited(case, pod, outcome.exit or 1, outcome)
        case _ if case.template.resource:
            return _exited(case, pod, 0, replace(outcome, result=_MANIFEST))
    unsaid = [f"output {name}" for name in _paths(case) if name not in outcome.outputs]
    if case.request.pod_request.capture_result and outcome.result is None:
        unsaid.insert(0, "list of keys" if case.template.data else "result")
    if unsaid and not any(outcome.containers.values()):
        raise Gap(f"nothing says what its {unsaid[0]} would be", with_outputs(case, []))
    return _exited(case, pod, 0, outcome)


def _with_response(case: PodCase, outcome: AssumedOutcome) -> AssumedOutcome:
    """No response can be made up to satisfy any condition whatever."""
    assert case.template.http
    condition, node = case.template.http.success_condition, case.node
    compiled_spec = case.scope.ctx.compiled_spec
    is_read = bool(
        node.boundary and compiled_spec.compiled_template_of(node.boundary).reads_result_of(node.position.step)
    )
    lacks_body = outcome.result is None and (_reads_body(case, condition) or (is_read and outcome.phase != "Failed"))
    if lacks_body or (condition and outcome.status is None):
        needed = [f"status: {outcome.status or 'VALUE'}"] * bool(condition) + ["result: VALUE"] * lacks_body
        raise Gap("nothing says what its response would be", outputs_wanted([], *needed))
    return replace(outcome, status=outcome.status or (500 if outcome.phase == "Failed" else 200))


def _reads_body(case: PodCase, condition: str) -> bool:
    try:
        paths = parse_expr(case.scope.text(condition)).paths if condition else ()
    except ExpressionError:  # The engine says what is wrong with it.
        return False
    return any(tuple(path[:2]) in (("response",), ("response", "body")) for path in paths)


def _exited(case: PodCase, pod: Pod, code: int, outcome: AssumedOutcome) -> Pod:
    codes = _exit_codes(case.request.pod_request, code, outcome)
    containers = tuple(
        Container(name, exit=Exit(each, "Error" if each else "Completed", outcome.message))
        for name, each in codes.items()
    )
    phase = "Failed" if any(codes.values()) else "Succeeded"
    return replace(pod, phase=phase, containers=containers, collected=_collected(case, outcome))


def _exit_codes(pod_request: PodRequest, code: int, outcome: AssumedOutcome) -> dict[str, int]:
    """A member of a set gives up if one of its dependencies fails."""
    codes: dict[str, int] = {}
    for name in graphlib.TopologicalSorter(pod_request.members or dict.fromkeys(pod_request.own, ())).static_order():
        gives_up = any(codes[each] for each in pod_request.members.get(name, ()))
        codes[name] = _GAVE_UP if gives_up else outcome.containers.get(name, code)
    return codes


def _collected(case: PodCase, outcome: AssumedOutcome) -> CollectedOutputs:
    pod_request, paths, absent = case.request.pod_request, _paths(case), "no such file or directory"
    files = {path: f"{text}\n" for name, path in paths.items() if (text := outcome.outputs.get(name)) is not None}
    lost = [
        each
        for each in pod_request.artifacts
        if outcome.outputs.get(each["name"], "") is None and each["name"] not in paths
    ]
    return CollectedOutputs(
        stdout=(outcome.result or "") + "\n" * (pod_request.helper_action is None)
        if pod_request.capture_result
        else None,
        files=files,
        unreadable={path: absent for path in paths.values() if path not in files},
        saved=tuple(each["name"] for each in (*pod_request.artifacts, *pod_request.logs.values()) if each not in lost),
        unsaved={each["name"]: absent for each in lost if not each.get("optional")},
        status_code=outcome.status or 0,
        headers={name.title(): [value] for name, value in outcome.headers.items()},
    )
