"""Pods, recalled or imagined."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from controller.audit.redeciding import changes
from controller.audit.supposing.outcomes import Outcome
from controller.audit.supposing.standins import GAPS, Beat, Case, Gap, Life, StandIn, outputs_wanted
from controller.model import names
from controller.model.codec import to_plain
from controller.model.events import Decision, Observation, PodObserved, PodRefused, PodRequested
from controller.model.pods import MAIN, Collected, Container, Exit, Job, Pod
from controller.model.times import SECOND

# These follow from a node's name, its time limits and who reads its result, and are not what the author asked for.
_BOOKKEEPING = {
    *("ARGO_NODE_ID", "ARGO_DEADLINE", "ARGO_INCLUDE_SCRIPT_OUTPUT"),
    *(names.NODE_NAME_ANNOTATION, names.NODE_ID_ANNOTATION),
}
_LIMIT = "activeDeadlineSeconds"
_OVERDUE = "DeadlineExceeded"
_TERMINATED, _KILLED = 143, 137


class Pods(StandIn[PodRequested]):
    noun = "a pod"

    def serves(self, decision: Decision) -> bool:
        return isinstance(decision, PodRequested)

    def recall(self, case: Case[PodRequested], life: Life, end: int) -> Iterator[Beat]:
        assert isinstance(life.request.event, PodRequested)
        old, new, shift = life.request.event.job, case.request.job, case.time - life.request.time
        if change := next(changes(_work(old), _work(new)), None):
            yield Beat(case.time, GAPS, Gap(f"it is not the pod that ran: {change}"))
            return
        limit, new_limit = new.spec.get(_LIMIT), new.spec.get(_LIMIT) != old.spec.get(_LIMIT)
        cut = case.time + limit * SECOND if new_limit and limit is not None else end + shift
        for entry in life.sightings:
            sighting, time = entry.event, entry.time + shift
            assert isinstance(sighting, Observation)
            if time > cut:
                break
            if isinstance(sighting, PodObserved):
                pod = sighting.pod
                if new_limit and (pod.overdue or pod.reason == _OVERDUE):
                    yield Beat(time, GAPS, Gap(f"its pod was killed here, at an {_LIMIT} that has changed"))
                elif (main := pod.exit_of(MAIN)) and (missing := _uncollected(old, new)):
                    known = [f"exit: {main.code}"]
                    yield Beat(time, GAPS, Gap(f"{missing} was not collected", _with_outputs(case, known)))
                if pod.collected and not new.capture_result:
                    sighting = replace(sighting, pod=replace(pod, collected=replace(pod.collected, stdout=None)))
            yield Beat(time, entry.seq, sighting)
        if cut < end + shift:
            reason = f"its pod took longer than the new {_LIMIT}, and may have been killed"
            yield Beat(cut, GAPS, Gap(reason, str(_TERMINATED)))
        yield Beat(end + shift, GAPS, Gap("the log follows its pod no further than this"))

    def imagine(self, case: Case[PodRequested], outcome: Outcome) -> Iterator[tuple[int, Observation]]:
        outcome.refuse(self.noun, "fields")
        name, seen = case.node.name, case.node.pod.latest if case.node.pod else None
        if outcome.phase == "Error":
            yield from _error(name, seen, outcome)
            return
        if outcome.phase == "Pending":
            yield 0, PodObserved(name, seen or Pod(name, "Pending", unschedulable=outcome.message))
            return
        pod = replace(seen or Pod(name, ""), phase="Running", containers=(Container(MAIN),), unschedulable="")
        yield 0, PodObserved(name, pod)
        limit = case.request.job.spec.get(_LIMIT)
        if limit is not None and (outcome.phase == "Running" or outcome.after > limit * SECOND):
            message = "Pod was active on the node longer than the specified deadline"
            killed = replace(_exited(case, pod, _TERMINATED, Outcome()), reason=_OVERDUE, message=message)
            yield limit * SECOND, PodObserved(name, killed)
        elif outcome.phase != "Running":
            yield outcome.after, PodObserved(name, _ended(case, pod, outcome))


def _work(job: Job) -> dict[str, Any]:
    spec = {key: value for key, value in to_plain(job.spec).items() if key != _LIMIT}
    for container in spec["containers"]:
        container["env"] = [each for each in container["env"] if each.get("name") not in _BOOKKEEPING]
    annotations = {key: value for key, value in job.annotations.items() if key not in _BOOKKEEPING}
    plain: dict[str, Any] = to_plain({"script": job.script, "labels": job.labels, "annotations": annotations})
    return spec | plain


def _uncollected(old: Job, new: Job) -> str:
    if new.capture_result and not old.capture_result:
        return "its result"
    return next((path for path in new.output_paths if path not in old.output_paths), "")


def _paths(case: Case[PodRequested]) -> dict[str, str]:
    sources = {output.name: output.value_from for output in case.template.outputs.parameters}
    return {name: case.scope.text(source.path) for name, source in sources.items() if source and source.path}


def _with_outputs(case: Case[PodRequested], known: list[str]) -> str:
    return outputs_wanted(list(_paths(case)), *known, *["result: VALUE"] * case.request.job.capture_result)


def _error(name: str, seen: Pod | None, outcome: Outcome) -> Iterator[tuple[int, Observation]]:
    """A pod that cannot be created, or else one that is lost."""
    if seen is None:
        yield outcome.after, PodRefused(name, outcome.message or "assumed error")
    else:
        yield outcome.after, PodObserved(name, replace(seen, deletion_grace=0))


def _ended(case: Case[PodRequested], pod: Pod, outcome: Outcome) -> Pod:
    match outcome.phase:
        case "deleted":
            return replace(_exited(case, pod, outcome.exit or _TERMINATED, outcome), deletion_grace=30)
        case "evicted":
            message = outcome.message or "The node was low on resource: memory."
            return replace(_exited(case, pod, outcome.exit or _KILLED, outcome), reason="Evicted", message=message)
        case "Failed":
            return _exited(case, pod, outcome.exit or 1, outcome)
    unsaid = [f"output {name}" for name in _paths(case) if name not in outcome.outputs]
    if case.request.job.capture_result and outcome.result is None:
        unsaid.insert(0, "result")
    if unsaid:
        raise Gap(f"nothing says what its {unsaid[0]} would be", _with_outputs(case, []))
    return _exited(case, pod, 0, outcome)


def _exited(case: Case[PodRequested], pod: Pod, code: int, outcome: Outcome) -> Pod:
    job, paths = case.request.job, _paths(case)
    files = {path: f"{text}\n" for name, path in paths.items() if (text := outcome.outputs.get(name)) is not None}
    unreadable = {path: "no such file or directory" for path in paths.values() if path not in files}
    collected = Collected(f"{outcome.result or ''}\n" if job.capture_result else None, files, unreadable)
    main = Container(MAIN, exit=Exit(code, "Error" if code else "Completed", outcome.message))
    return replace(pod, phase="Failed" if code else "Succeeded", containers=(main,), collected=collected)
