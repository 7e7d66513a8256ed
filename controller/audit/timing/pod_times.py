"""When a pod was scheduled, and when each of its containers started and finished, by the log's clock.

The log has when each change was observed. Kubernetes has when it happened, but in whole seconds and by another
machine's clock. Its time is used where the observation came late, and between changes that were observed together.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tiphys.controller.audit.timing.stages import USUAL_DELAY
from tiphys.controller.model.pods import Pod


class PodUpdate(NamedTuple):
    time: int
    pod: Pod
    after_gap: bool


@dataclass(slots=True)
class PodTimes:
    """Containers are given by name. One whose start nobody saw or reported is missing from `started`."""

    scheduled: int | None = None
    started: dict[str, int] = field(default_factory=dict)
    finished: dict[str, int] = field(default_factory=dict)


class _ContainerChange(NamedTuple):
    name: str
    is_end: bool
    reported: int  # Kubernetes' time, or 0.


class PodClocks:
    """Converts Kubernetes' times, having learnt from timely observations how far each machine's clock is off."""

    def __init__(self, pods: Iterable[Sequence[PodUpdate]], prefers_reported: bool = False) -> None:
        """`prefers_reported` is for a run whose nodes have Kubernetes' times too, as those that Argo ran do."""
        self._prefers_reported = prefers_reported
        self._offsets: dict[str | None, int] = {}  # By host. None is the control plane.
        for updates in () if prefers_reported else pods:
            if scheduling := _first_with_host(updates):
                self._learn(None, scheduling, scheduling.pod.scheduled)
            for update, changes in _container_changes(updates):
                self._learn(update.pod.host, update, max(change.reported for change in changes))

    def times_of(self, updates: Sequence[PodUpdate]) -> PodTimes:
        times = PodTimes()
        if scheduling := _first_with_host(updates):
            times.scheduled = self._converted(None, scheduling, scheduling.pod.scheduled)
        for update, changes in _container_changes(updates):
            latest = max(change.reported for change in changes)
            anchor = self._converted(update.pod.host, update, latest)
            ended = {change.name for change in changes if change.is_end}
            for name, is_end, reported in changes:
                if reported or is_end or name not in ended:
                    (times.finished if is_end else times.started)[name] = anchor - (latest - (reported or latest))
        return times

    def _learn(self, host: str | None, update: PodUpdate, reported: int) -> None:
        if reported and not update.after_gap:
            offset = update.time - reported
            self._offsets[host] = min(offset, self._offsets.get(host, offset))

    def _converted(self, host: str | None, update: PodUpdate, reported: int) -> int:
        if not reported:
            return update.time
        time = min(reported + self._offsets.get(host, 0), update.time)
        is_late = update.after_gap or update.time - time > USUAL_DELAY
        return time if is_late or self._prefers_reported else update.time


def _first_with_host(updates: Sequence[PodUpdate]) -> PodUpdate | None:
    return next((update for update in updates if update.pod.host), None)


def _container_changes(updates: Sequence[PodUpdate]) -> Iterator[tuple[PodUpdate, list[_ContainerChange]]]:
    """Each update that shows a start or an end for the first time."""
    known: set[tuple[str, bool]] = set()
    for update in updates:
        shown = []
        for container in update.pod.containers:
            if not (container.waiting or (container.exit and container.exit.never_ran)):
                shown.append(_ContainerChange(container.name, False, container.started))
                if container.exit:
                    shown.append(_ContainerChange(container.name, True, container.finished))
        if new := [change for change in shown if change[:2] not in known]:
            known.update(change[:2] for change in new)
            yield update, new
