"""Observations that wait for a worker. Too many are thinned out, as if a watch had skipped to the latest."""

from collections import deque
from collections.abc import Hashable

from controller.model import cron
from controller.model import events as e
from controller.model.locks import LocksAwaited, LocksRefused

ROOM = 2000


class Inbox(deque[e.Observation]):
    """It holds `ROOM`, or twice as many as there are things to hear about, whichever is more."""

    _kept = 0  # By the last thinning.

    def put(self, observation: e.Observation) -> None:
        self._kept = min(self._kept, len(self))
        self.append(observation)
        if len(self) > max(ROOM, 2 * self._kept):
            latest: dict[Hashable, e.Observation] = {}
            for each in self:
                latest.pop(subject := _subject(each), None)
                latest[subject] = each
            self.clear()
            self.extend(latest.values())
            self._kept = len(self)


def _subject(news: e.Observation) -> Hashable:
    """Of two with one subject, the later says all that the rules need. What cannot repeat is its own subject."""
    match news:
        case e.PodObserved(node, pod):  # How it stood before its deletion decides its node's outcome.
            return type(news), node, pod.uid, pod.deletion_grace is None
        case e.PodRefused(node, transient=True) | e.ResourceRefused(node, transient=True) | e.ResourceObserved(node):
            return type(news), node
        case e.PodStopRefused(node):
            return type(news), node
        case e.NodeEdited(node, phase):
            return type(news), node, phase
        case LocksAwaited(request=request) | LocksRefused(request=request):
            return type(news), request
        case e.WorkflowEdited(controls):
            return type(news), controls.shutdown
        case e.WorkflowDeleted() | cron.CronStatusEdited():
            return type(news)
        case cron.CronRunSeen(name, uid, outcome):
            return type(news), name, uid, outcome
    return id(news)
