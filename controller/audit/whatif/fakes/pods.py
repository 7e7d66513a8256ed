"""Pods, recalled or imagined."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from tiphys.controller.audit.redecide import changes
from tiphys.controller.audit.whatif.fakes import pod_status
from tiphys.controller.audit.whatif.fakes.base import GAPS, Case, Fake, Gap, Life, ScheduledEvent
from tiphys.controller.audit.whatif.fakes.pod_status import LIMIT, OVERDUE, TERMINATED, with_outputs
from tiphys.controller.audit.whatif.outcomes import AssumedOutcome
from tiphys.controller.model import names
from tiphys.controller.model.artifacts import Artifact, at_key, key_of
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.events.workflow import Decision, Observation, PodObserved, PodRequested
from tiphys.controller.model.pods import MAIN, PodRequest
from tiphys.controller.model.times import SECOND

# These follow from a node's name, its time limits and who reads its result, and are not what the author asked for.
_BOOKKEEPING = {
    *("ARGO_NODE_ID", "ARGO_DEADLINE", "ARGO_INCLUDE_SCRIPT_OUTPUT"),
    *(names.NODE_NAME_ANNOTATION, names.NODE_ID_ANNOTATION),
}
_WORK = ("script", "labels", "members", "member_tries", "member_pause", "patches", "daemon")


class FakePods(Fake[PodRequested]):
    noun = "a pod"

    def serves(self, decision: Decision) -> bool:
        return isinstance(decision, PodRequested)

    def recall(self, case: Case[PodRequested], life: Life, end: int) -> Iterator[ScheduledEvent]:
        assert isinstance(life.request.event, PodRequested)
        old, new, shift = life.request.event.pod_request, case.request.pod_request, case.time - life.request.time
        if change := next(changes(_work(old, {}), _work(new, case.recorded_keys)), None):
            yield ScheduledEvent(case.time, GAPS, Gap(f"it is not the pod that ran: {change}"))
            return
        before = _saved(old)
        case.recorded_keys.update((key_of(each), key_of(before[n])) for n, each in _saved(new).items() if n in before)
        limit, new_limit = new.spec.get(LIMIT), new.spec.get(LIMIT) != old.spec.get(LIMIT)
        cut = case.time + limit * SECOND if new_limit and limit is not None else end + shift
        for entry in life.sightings:
            sighting, time = entry.event, entry.time + shift
            assert isinstance(sighting, Observation)
            if time > cut:
                break
            if isinstance(sighting, PodObserved):
                pod = sighting.pod
                if new_limit and (pod.overdue or pod.reason == OVERDUE):
                    yield ScheduledEvent(time, GAPS, Gap(f"its pod was killed here, at an {LIMIT} that has changed"))
                elif (main := pod.exit_of(MAIN)) and (missing := _uncollected(old, new)):
                    known = [f"exit: {main.code}"]
                    yield ScheduledEvent(time, GAPS, Gap(f"{missing} was not collected", with_outputs(case, known)))
                if pod.collected and not new.capture_result:
                    sighting = replace(sighting, pod=replace(pod, collected=replace(pod.collected, stdout=None)))
            yield ScheduledEvent(time, entry.seq, sighting)
        if cut < end + shift:
            reason = f"its pod took longer than the new {LIMIT}, and may have been killed"
            yield ScheduledEvent(cut, GAPS, Gap(reason, str(TERMINATED)))
        if not (life.was_dismissed and _was_ready(life)):
            yield ScheduledEvent(end + shift, GAPS, Gap("the log follows its pod no further than this"))

    def imagine(self, case: Case[PodRequested], outcome: AssumedOutcome) -> Iterator[tuple[int, Observation]]:
        return pod_status.life_of(case, outcome)

    def is_incidental(self, case: Case[PodRequested]) -> bool:
        return case.template.resource is not None and not case.request.adopted


def _was_ready(life: Life) -> bool:
    return any(isinstance(entry.event, PodObserved) and entry.event.pod.ip for entry in life.sightings)


def _work(pod_request: PodRequest, recorded_keys: dict[str, str]) -> dict[str, Any]:
    spec = {key: value for key, value in to_plain(pod_request.spec).items() if key != LIMIT}
    for container in spec["containers"]:
        container["env"] = [each for each in container["env"] if each.get("name") not in _BOOKKEEPING]
    annotations = {key: value for key, value in pod_request.annotations.items() if key not in _BOOKKEEPING}
    rest = {field: getattr(pod_request, field) for field in _WORK}
    rest |= {"annotations": annotations, "inputs": [_as_recorded(each, recorded_keys) for each in pod_request.inputs]}
    if pod_request.helper_action:
        places = {
            field: position
            for field in ("listing", "content")
            if (position := getattr(pod_request.helper_action, field))
        }
        rest["task"] = replace(
            pod_request.helper_action, **{field: _as_recorded(each, recorded_keys) for field, each in places.items()}
        )
    plain: dict[str, Any] = to_plain(rest)
    return spec | plain


def _uncollected(old: PodRequest, new: PodRequest) -> str:
    if new.capture_result and not old.capture_result:
        return "its result"
    saved = {(name, each.get("path")) for name, each in _saved(old).items()}
    unsaved = (
        f"its artifact {each['name']}" for each in new.artifacts if (each["name"], each.get("path")) not in saved
    )
    return next((path for path in new.output_paths if path not in old.output_paths), "") or next(unsaved, "")


def _saved(pod_request: PodRequest) -> dict[str, Artifact]:
    return {each["name"]: each for each in (*pod_request.artifacts, *pod_request.logs.values())}


def _as_recorded(artifact: Artifact, recorded_keys: dict[str, str]) -> Artifact:
    """A key holds its pod's name, which changes when a step gains a retryStrategy or moves to another group."""
    key = head = key_of(artifact)
    while head and head not in recorded_keys:
        head = head.rpartition("/")[0]
    return artifact | at_key(artifact, recorded_keys[head] + key.removeprefix(head)) if head else artifact
