"""Making up the statuses of a pod that ends as an assumed outcome says."""

import graphlib
from collections.abc import Iterator

from msgspec.structs import replace

from tiphys.controller.audit.whatif.fakes.base import RequestContext, outcome_template
from tiphys.controller.audit.whatif.outcomes import AssumedOutcome, BadAssumption
from tiphys.controller.audit.whatif.scheduled_event import Gap
from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.expr.expression import parse_expr
from tiphys.controller.model.events.workflow import Observation, PodGone, PodObserved, PodRefused, PodRequested
from tiphys.controller.model.pods import CollectedOutputs, Container, Exit, Pod, PodRequest
from tiphys.controller.model.times import SECOND

DEADLINE_FIELD = "activeDeadlineSeconds"
DEADLINE_EXCEEDED = "DeadlineExceeded"
SIGTERM_EXIT_CODE = 143
_SIGKILL_EXIT_CODE = 137
_DEPENDENCY_FAILED_EXIT_CODE = 64
_POD_IP = "192.0.2.1"  # Reserved for documentation.
_ASSUMED_MANIFEST = "{apiVersion: v1, kind: Object, metadata: {name: assumed}}"

PodContext = RequestContext[PodRequested]


def pod_observations(context: PodContext, outcome: AssumedOutcome) -> Iterator[tuple[int, Observation]]:
    """Each observation, with its time since the request."""
    _check_applies(context, outcome)
    name = context.node.name
    pod_request = context.request.pod_request
    seen = context.node.pod.latest if context.node.pod else None
    fresh = Pod(f"{context.request.replaces or name}+", "Pending")
    if outcome.phase == "Error":
        yield from _error(name, seen, outcome)
        return
    if outcome.phase == "Pending":
        yield 0, PodObserved(name, seen or replace(fresh, unschedulable=outcome.message))
        return
    pod = replace(seen or fresh, phase="Running", containers=tuple(map(Container, pod_request.own)), unschedulable="")
    yield 0, PodObserved(name, pod)
    deadline = pod_request.spec.get(DEADLINE_FIELD)
    becomes_ready = pod_request.daemon and outcome.phase == "Succeeded"
    keeps_running = becomes_ready or outcome.phase == "Running"
    if becomes_ready and (deadline is None or outcome.after <= deadline * SECOND):
        yield outcome.after, PodObserved(name, replace(pod, ip=pod.ip or _POD_IP))
    if deadline is not None and (keeps_running or outcome.after > deadline * SECOND):
        message = "Pod was active on the node longer than the specified deadline"
        killed = _exited(context, pod, SIGTERM_EXIT_CODE, AssumedOutcome())
        yield deadline * SECOND, PodObserved(name, replace(killed, reason=DEADLINE_EXCEEDED, message=message))
    elif not keeps_running:
        yield outcome.after, PodObserved(name, _ended(context, pod, outcome))


def stopped(context: PodContext) -> PodObserved | PodGone:
    """A pod that is told to stop exits at once, having saved its artifacts and logs."""
    node = context.node
    assert node.pod
    if not node.pod.latest:
        return PodGone(node.name)
    return PodObserved(node.name, _exited(context, node.pod.latest, SIGTERM_EXIT_CODE, AssumedOutcome()))


def _check_applies(context: PodContext, outcome: AssumedOutcome) -> None:
    outcome.reject_keys("a pod", "fields")
    if not context.template.http:
        outcome.reject_keys("anything but an http template", "status", "headers")
    if not (members := context.request.pod_request.members):
        outcome.reject_keys("anything but a containerSet", "containers")
    if undeclared := sorted(outcome.containers.keys() - members):
        raise BadAssumption(f"it has no container '{undeclared[0]}'")


def _output_paths(context: PodContext) -> dict[str, str]:
    sources = {output.name: output.value_from for output in context.template.outputs.parameters}
    return {name: context.scope.text(source.path) for name, source in sources.items() if source and source.path}


def outcome_template_for(context: PodContext, known: list[str]) -> str:
    """An OUTCOME with the `known` keys, and a blank for each of the pod's outputs."""
    result = ["result: VALUE"] if context.request.pod_request.capture_result else []
    return outcome_template(list(_output_paths(context)), *known, *result)


def _error(name: str, seen: Pod | None, outcome: AssumedOutcome) -> Iterator[tuple[int, Observation]]:
    """A pod that cannot be created, or else one that is lost."""
    if seen is None:
        yield outcome.after, PodRefused(name, outcome.message or "assumed error")
    else:
        yield outcome.after, PodObserved(name, replace(seen, deletion_grace=0))


def _ended(context: PodContext, pod: Pod, outcome: AssumedOutcome) -> Pod:
    match outcome.phase:
        case "deleted":
            return replace(_exited(context, pod, outcome.exit or SIGTERM_EXIT_CODE, outcome), deletion_grace=30)
        case "evicted":
            message = outcome.message or "The node was low on resource: memory."
            killed = _exited(context, pod, outcome.exit or _SIGKILL_EXIT_CODE, outcome)
            return replace(killed, reason="Evicted", message=message)
        case _ if context.template.http and not outcome.exit:
            return _exited(context, pod, 0, _with_response(context, outcome))
        case "Failed":
            return _exited(context, pod, outcome.exit or 1, outcome)
        case _ if context.template.resource:
            return _exited(context, pod, 0, replace(outcome, result=_ASSUMED_MANIFEST))
    missing = [f"output {name}" for name in _output_paths(context) if name not in outcome.outputs]
    if context.request.pod_request.capture_result and outcome.result is None:
        missing.insert(0, "list of keys" if context.template.data else "result")
    if missing and not any(outcome.containers.values()):
        raise Gap(f"nothing says what its {missing[0]} would be", outcome_template_for(context, []))
    return _exited(context, pod, 0, outcome)


def _with_response(context: PodContext, outcome: AssumedOutcome) -> AssumedOutcome:
    """The outcome with an HTTP status. No response can be made up to satisfy an arbitrary successCondition."""
    assert context.template.http
    condition = context.template.http.success_condition
    node = context.node
    compiled_spec = context.scope.ctx.compiled_spec
    enclosing = compiled_spec.compiled_template_of(node.boundary) if node.boundary else None
    is_read = enclosing is not None and enclosing.reads_result_of(node.position.step)
    lacks_body = outcome.result is None and (_reads_body(context, condition) or (is_read and outcome.phase != "Failed"))
    if lacks_body or (condition and outcome.status is None):
        needed = [f"status: {outcome.status or 'VALUE'}"] if condition else []
        if lacks_body:
            needed.append("result: VALUE")
        raise Gap("nothing says what its response would be", outcome_template([], *needed))
    return replace(outcome, status=outcome.status or (500 if outcome.phase == "Failed" else 200))


def _reads_body(context: PodContext, condition: str) -> bool:
    try:
        paths = parse_expr(context.scope.text(condition)).paths if condition else ()
    except ExpressionError:  # The engine says what is wrong with it.
        return False
    return any(tuple(path[:2]) in (("response",), ("response", "body")) for path in paths)


def _exited(context: PodContext, pod: Pod, code: int, outcome: AssumedOutcome) -> Pod:
    codes = _exit_codes(context.request.pod_request, code, outcome)
    containers = tuple(
        Container(name, exit=Exit(each, "Error" if each else "Completed", outcome.message))
        for name, each in codes.items()
    )
    phase = "Failed" if any(codes.values()) else "Succeeded"
    return replace(pod, phase=phase, containers=containers, collected=_collected(context, outcome))


def _exit_codes(pod_request: PodRequest, code: int, outcome: AssumedOutcome) -> dict[str, int]:
    """A container of a containerSet gives up if one of its dependencies fails."""
    codes: dict[str, int] = {}
    for name in graphlib.TopologicalSorter(pod_request.members or dict.fromkeys(pod_request.own, ())).static_order():
        gives_up = any(codes[each] for each in pod_request.members.get(name, ()))
        codes[name] = _DEPENDENCY_FAILED_EXIT_CODE if gives_up else outcome.containers.get(name, code)
    return codes


def _collected(context: PodContext, outcome: AssumedOutcome) -> CollectedOutputs:
    pod_request = context.request.pod_request
    paths = _output_paths(context)
    absent = "no such file or directory"
    files = {path: f"{text}\n" for name, path in paths.items() if (text := outcome.outputs.get(name)) is not None}
    unwritten = {name for name, text in outcome.outputs.items() if text is None and name not in paths}
    lost = [artifact for artifact in pod_request.artifacts if artifact["name"] in unwritten]
    stdout = None
    if pod_request.capture_result:
        stdout = outcome.result or ""
        if pod_request.helper_action is None:
            stdout += "\n"  # A command ends its output with one. The helper of an http or data template does not.
    return CollectedOutputs(
        stdout=stdout,
        files=files,
        unreadable={path: absent for path in paths.values() if path not in files},
        saved=tuple(each["name"] for each in (*pod_request.artifacts, *pod_request.logs.values()) if each not in lost),
        unsaved={each["name"]: absent for each in lost if not each.get("optional")},
        status_code=outcome.status or 0,
        headers={name.title(): [value] for name, value in outcome.headers.items()},
    )
