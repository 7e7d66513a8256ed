"""The fake for pods: when a recorded pod can stand for the requested one, and for how long."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from tiphys.controller.audit.redecide import json_differences
from tiphys.controller.audit.whatif.fakes import pod_status
from tiphys.controller.audit.whatif.fakes.base import Fake, RequestContext
from tiphys.controller.audit.whatif.fakes.pod_status import (
    DEADLINE_EXCEEDED,
    DEADLINE_FIELD,
    SIGTERM_EXIT_CODE,
    outcome_template_for,
)
from tiphys.controller.audit.whatif.outcomes import AssumedOutcome
from tiphys.controller.audit.whatif.recorded_run import RecordedRequest
from tiphys.controller.audit.whatif.scheduled_event import ScheduledEvent, gap_at
from tiphys.controller.model import names
from tiphys.controller.model.artifacts import Artifact, at_key, key_of
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.events.workflow import Observation, PodObserved, PodRequested
from tiphys.controller.model.pods import MAIN, PROGRESS_VARIABLES, PodRequest
from tiphys.controller.model.times import SECOND

# These follow from the release, a node's name, its time limits and who reads its result. No author asked for them.
_GENERATED_KEYS = {
    "ARGO_NODE_ID",
    "ARGO_DEADLINE",
    "ARGO_INCLUDE_SCRIPT_OUTPUT",
    *PROGRESS_VARIABLES,
    names.NODE_NAME_ANNOTATION,
    names.NODE_ID_ANNOTATION,
    f"{names.ARGO}pod-gc-strategy",
}
_COMPARED_FIELDS = ("script", "labels", "members", "member_tries", "member_pause", "patches", "daemon")


class FakePods(Fake[PodRequested]):
    def from_log(
        self, context: RequestContext[PodRequested], recorded: RecordedRequest, end: int
    ) -> Iterator[ScheduledEvent]:
        assert isinstance(recorded.request.event, PodRequested)
        old = recorded.request.event.pod_request
        new = context.request.pod_request
        shift = context.time - recorded.request.time
        if change := next(json_differences(_comparable(old, {}), _comparable(new, context.recorded_keys)), None):
            yield gap_at(context.time, f"it is not the pod that ran: {change}")
            return
        old_artifacts = _saved_artifacts(old)
        for name, artifact in _saved_artifacts(new).items():
            if name in old_artifacts:
                context.recorded_keys[key_of(artifact)] = key_of(old_artifacts[name])
        deadline = new.spec.get(DEADLINE_FIELD)
        deadline_changed = deadline != old.spec.get(DEADLINE_FIELD)
        valid_until = context.time + deadline * SECOND if deadline_changed and deadline is not None else end + shift
        for entry in recorded.observations:
            observation = entry.event
            assert isinstance(observation, Observation)
            time = entry.time + shift
            if time > valid_until:
                break
            if isinstance(observation, PodObserved):
                pod = observation.pod
                if deadline_changed and (pod.overdue or pod.reason == DEADLINE_EXCEEDED):
                    yield gap_at(time, f"its pod was killed here, at an {DEADLINE_FIELD} that has changed")
                elif (main := pod.exit_of(MAIN)) and (missing := _uncollected(old, new)):
                    outcome = outcome_template_for(context, [f"exit: {main.code}"])
                    yield gap_at(time, f"{missing} was not collected", outcome)
                if pod.collected and not new.capture_result:
                    pod = replace(pod, collected=replace(pod.collected, stdout=None))
                observation = replace(observation, pod=replace(pod, scheduled=pod.scheduled and pod.scheduled + shift))
            yield ScheduledEvent(time, entry.seq, observation)
        if valid_until < end + shift:
            reason = f"its pod took longer than the new {DEADLINE_FIELD}, and may have been killed"
            yield gap_at(valid_until, reason, str(SIGTERM_EXIT_CODE))
        if not (recorded.was_unneeded_daemon and _was_ready(recorded)):
            yield gap_at(end + shift, "the log follows its pod no further than this")

    def from_outcome(
        self, context: RequestContext[PodRequested], outcome: AssumedOutcome
    ) -> Iterator[tuple[int, Observation]]:
        return pod_status.pod_observations(context, outcome)

    def is_preparatory(self, context: RequestContext[PodRequested]) -> bool:
        """The pod of a resource template only fetches its manifest."""
        return context.template.resource is not None and not context.request.adopted


def _was_ready(recorded: RecordedRequest) -> bool:
    return any(isinstance(entry.event, PodObserved) and entry.event.pod.ip for entry in recorded.observations)


def _comparable(pod_request: PodRequest, recorded_keys: dict[str, str]) -> dict[str, Any]:
    """The parts of a request that decide what the pod does. Two pods that agree on them are the same pod."""
    spec = {key: value for key, value in to_plain(pod_request.spec).items() if key != DEADLINE_FIELD}
    for container in (*spec["containers"], *spec.get("initContainers", ())):
        container["env"] = [each for each in container["env"] if each.get("name") not in _GENERATED_KEYS]
    annotations = {key: value for key, value in pod_request.annotations.items() if key not in _GENERATED_KEYS}
    rest = {field: getattr(pod_request, field) for field in _COMPARED_FIELDS}
    rest |= {"annotations": annotations, "inputs": [_as_recorded(each, recorded_keys) for each in pod_request.inputs]}
    if action := pod_request.helper_action:
        artifacts = {field: artifact for field in ("listing", "content") if (artifact := getattr(action, field))}
        as_recorded = {field: _as_recorded(artifact, recorded_keys) for field, artifact in artifacts.items()}
        rest["task"] = replace(action, **as_recorded)
    plain: dict[str, Any] = to_plain(rest)
    return spec | plain


def _uncollected(old: PodRequest, new: PodRequest) -> str:
    """The first output that the new request wants and the old one did not collect, if there is one."""
    if new.capture_result and not old.capture_result:
        return "its result"
    saved = {(name, each.get("path")) for name, each in _saved_artifacts(old).items()}
    unsaved = (
        f"its artifact {each['name']}" for each in new.artifacts if (each["name"], each.get("path")) not in saved
    )
    return next((path for path in new.output_paths if path not in old.output_paths), "") or next(unsaved, "")


def _saved_artifacts(pod_request: PodRequest) -> dict[str, Artifact]:
    return {each["name"]: each for each in (*pod_request.artifacts, *pod_request.logs.values())}


def _as_recorded(artifact: Artifact, recorded_keys: dict[str, str]) -> Artifact:
    """A key holds its pod's name, which changes when a step gains a retryStrategy or moves to another group."""
    key = head = key_of(artifact)
    while head and head not in recorded_keys:
        head = head.rpartition("/")[0]
    return artifact | at_key(artifact, recorded_keys[head] + key.removeprefix(head)) if head else artifact
