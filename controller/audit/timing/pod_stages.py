"""A pod's stages, inferred from its statuses, and those of a containerSet's members."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from tiphys.controller.audit.timing.pod_times import PodTimes, PodUpdate
from tiphys.controller.audit.timing.stages import USUAL_DELAY, NodeTiming, Stage, StageChange, StageKind
from tiphys.controller.model.pods import MAIN, PULL_FAILURES, WAIT, Pod
from tiphys.controller.model.times import SECOND

_USUAL_REASONS = ("ContainerCreating", "PodInitializing", "Waiting")
# Warning Events about what the kubelet does for a pod before it pulls any image.
_SET_UP_FAILURES = ("FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedCreatePodSandBox", "NetworkNotReady")
_SEEN_LATE = "the pod's end was seen late"
_AFTER_GAP = "at most, since its end was seen after a gap"


@dataclass(slots=True)
class PodHistory:
    """All that the log has of one pod."""

    requested: int
    own: tuple[str, ...] = (MAIN,)
    updates: list[PodUpdate] = field(default_factory=list)
    refused: int | None = None  # When its creation was first refused for the time being, as by a quota.
    quota: str = ""
    stop_requested: int | None = None
    is_local: bool = False
    has_input_artifacts: bool = False
    has_outputs: bool = False
    warnings: list[tuple[int, str]] = field(default_factory=list)  # The time and reason of each Warning Event.


def pod_stage_changes(history: PodHistory, times: PodTimes) -> list[StageChange]:
    start = _start_of_step(history, times)
    changes = [*_before_start(history, times)]
    if start is not None:
        changes = [*(change for change in changes if change.time <= start), *_from_start(history, times, start)]
    if (stop := _stop_time(history, times)) is not None:
        late = [change for change in changes if change.time > stop and change.detail == _SEEN_LATE]
        changes = [*(change for change in changes if change.time <= stop), StageChange(stop, StageKind.STOPPING), *late]
    return changes


def _start_of_step(history: PodHistory, times: PodTimes) -> int | None:
    """If nothing says when it started, it may have run ever since the observation before its end."""
    if starts := [times.started[name] for name in history.own if name in times.started]:
        return min(starts)
    if ends := [times.finished[name] for name in history.own if name in times.finished]:
        return max((update.time for update in history.updates if update.time < min(ends)), default=history.requested)
    return None


def _stop_time(history: PodHistory, times: PodTimes) -> int | None:
    """When the controller asked it to stop, or someone deleted it in mid-step."""
    end = _end_of_step(history, times)
    deletions = (update.time for update in history.updates if update.pod.deletion_grace is not None)
    deleted = next((time for time in deletions if end is None or time < end), None)
    return min((time for time in (history.stop_requested, deleted) if time is not None), default=None)


def _end_of_step(history: PodHistory, times: PodTimes) -> int | None:
    has_ended = all(name in times.finished for name in history.own)
    return max(times.finished[name] for name in history.own) if has_ended else None


def _before_start(history: PodHistory, times: PodTimes) -> Iterator[StageChange]:
    yield from _until_scheduled(history, times)
    placed = history.requested if history.is_local else times.scheduled
    if placed is None:
        return
    init_periods = list(_init_periods(history, times))
    statuses = {max(update.time, placed): update.pod for update in history.updates}
    moments = {placed, *statuses, *(time for period in init_periods for time in period if time is not None)}
    set_up_until, set_up_failure = _failed_set_up(history, times)
    moments |= {set_up_until} if set_up_until else set()
    pod = None
    for moment in sorted(time for time in moments if time >= placed):
        pod = statuses.get(moment, pod)
        if any(start <= moment and (end is None or moment < end) for start, end in init_periods):
            yield StageChange(moment, StageKind.LOADING)
        elif set_up_failure and (set_up_until is None or moment < set_up_until):
            yield StageChange(moment, StageKind.STARTING, set_up_failure)
        else:
            yield StageChange(moment, *_held_up_by(history, pod))


def _until_scheduled(history: PodHistory, times: PodTimes) -> Iterator[StageChange]:
    if history.is_local:
        return
    first = history.updates[0] if history.updates else None
    is_creation_seen = first is None or not (first.after_gap or first.pod.host or first.pod.phase != "Pending")
    if is_creation_seen:
        yield StageChange(history.requested, StageKind.CONTROLLER, "creating the pod")
    else:
        yield StageChange(history.requested, StageKind.SCHEDULING)
    if history.refused is not None:
        why = f"the quota {history.quota}" if history.quota else "the API server refused the pod for the time being"
        yield StageChange(history.refused, StageKind.WAITING, why)
    for time, pod, _ in history.updates:
        if pod.host:
            break
        yield StageChange(time, StageKind.SCHEDULING, "Unschedulable" if pod.unschedulable else "")


def _failed_set_up(history: PodHistory, times: PodTimes) -> tuple[int | None, str]:
    """Until when its volumes or sandbox are known to have failed, and why. None is for as long as it was seen."""
    failures = [warning for warning in history.warnings if warning[1] in _SET_UP_FAILURES]
    if not failures:
        return None, ""
    time, reason = failures[-1]
    reasons = (container.waiting for update in history.updates for container in update.pod.containers)
    got_further = times.started or any(each and each not in _USUAL_REASONS for each in reasons)
    return min([time, *times.started.values()]) if got_further else None, reason


def _init_periods(history: PodHistory, times: PodTimes) -> Iterator[tuple[int, int | None]]:
    """When each init container ran. One that a later container did not wait for is a sidecar, and loads nothing."""
    containers = history.updates[-1].pod.containers if history.updates else ()
    for index, container in enumerate(containers):
        if container.init and (start := times.started.get(container.name)) is not None:
            end = times.finished.get(container.name)
            later = [times.started[each.name] for each in containers[index + 1 :] if each.name in times.started]
            if not later or (end is not None and end <= min(later)):
                yield start, end


def _held_up_by(history: PodHistory, pod: Pod | None) -> tuple[StageKind, str]:
    """What keeps the next container of a pod that has a node from starting."""
    waiting = [container for container in pod.containers if container.waiting] if pod else []
    if history.is_local:
        if message := next((each.waiting_message for each in waiting if each.waiting_message), ""):
            return StageKind.WAITING, message.removeprefix("for ")
        return StageKind.LOADING if history.has_input_artifacts else StageKind.STARTING, ""
    reason = next((each.waiting for each in waiting if each.waiting not in _USUAL_REASONS), "")
    if not reason:
        return StageKind.PULLING, ""
    if reason == "ErrImagePull":  # The kubelet goes back and forth between the two.
        reason = "ImagePullBackOff"
    return StageKind.PULLING if reason in PULL_FAILURES else StageKind.STARTING, reason


def _from_start(history: PodHistory, times: PodTimes, start: int) -> Iterator[StageChange]:
    end = _end_of_step(history, times)
    if end is None:
        yield StageChange(start, StageKind.RUNNING)
        return
    ended = next(update for update in history.updates if all(map(update.pod.exit_of, history.own)))
    is_uncertain = ended.after_gap and not any(container.finished for container in ended.pod.containers)
    yield StageChange(start, StageKind.RUNNING, _AFTER_GAP if is_uncertain else "")
    has_helper = any(container.name == WAIT for container in ended.pod.containers)
    stage = StageKind.SAVING if has_helper or history.has_outputs else StageKind.STOPPING
    yield StageChange(max(start, _end_of_command(history, times, end)), stage)
    if (done := times.finished.get(WAIT) if has_helper else end) is not None:
        done = max(done, end)
        reports = (update for update in history.updates if update.time >= ended.time)
        report = next((update for update in reports if not has_helper or update.pod.exit_of(WAIT)), ended)
        if report.time - done > (0 if report.after_gap else USUAL_DELAY):
            yield StageChange(done, StageKind.CONTROLLER, _SEEN_LATE)
            yield StageChange(report.time, StageKind.SAVING if report.pod.unread else StageKind.STOPPING)


def _end_of_command(history: PodHistory, times: PodTimes, end: int) -> int:
    """`main` outlives its command while a large artifact is sent."""
    seconds = max((each.pod.collected.saving_seconds for each in history.updates if each.pod.collected), default=0)
    if not seconds or len(history.own) > 1 or WAIT not in times.finished:
        return end
    return min(end, times.finished[WAIT] - seconds * SECOND)


def with_member_stages(pod: NodeTiming, members: Sequence[NodeTiming], times: PodTimes) -> Iterator[NodeTiming]:
    """A containerSet's containers all start at once, and each then waits within for its dependencies."""
    running = [stage for stage in pod.stages if stage.kind is StageKind.RUNNING]
    ends: dict[str, int] = {}
    for member in members:
        container = member.name.removeprefix(f"{pod.name}.")
        if not running or not (container in times.started or container in times.finished):
            yield replace(member, start=pod.start, end=pod.start, stages=())
            continue
        first, last = running[0].start, running[-1].end
        end = ends[member.name] = min(max(times.finished.get(container, last), first), last)
        dependencies = (ends[name] for name in member.position.after if name in ends)
        start = min(max(first, times.started.get(container, first), *dependencies), end)
        yield replace(member, start=start, end=end, stages=(Stage(StageKind.RUNNING, start, end),) * (start < end))
