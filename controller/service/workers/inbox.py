"""Observations that wait for a worker. Too many are thinned out, as if a watch had skipped to the latest."""

from collections import deque
from collections.abc import Hashable

from tiphys.controller.model.events import cron
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.locks import LocksAwaited, LocksRefused
from tiphys.controller.model.json_size import size_of

MAX_LENGTH = 2000
MAX_BYTES = 16 << 20
_FEW = 4  # These are about to be taken, and not worth measuring.


class Inbox(deque[e.Observation]):
    """It holds `MAX_LENGTH` and `MAX_BYTES`, or twice the latest about each subject, whichever is more."""

    _kept = _kept_size = 0  # By the last thinning.
    _size = _measured = 0  # Since then.

    @property
    def size(self) -> int:
        """In bytes, by the average of those that came."""
        return self._size * len(self) // max(self._measured, len(self), 1)

    def put(self, observation: e.Observation) -> None:
        self._kept = min(self._kept, len(self))
        if len(self) < _FEW:
            self._size = self._measured = self._kept_size = 0
        else:
            self._size = self._size + _size_of(observation)
            self._measured = self._measured + 1
        self.append(observation)
        if len(self) > max(MAX_LENGTH, 2 * self._kept) or self._size > max(MAX_BYTES, 2 * self._kept_size):
            latest: dict[Hashable, e.Observation] = {}
            for each in self:
                latest.pop(subject := _subject(each), None)
                latest[subject] = each
            self.clear()
            self.extend(latest.values())
            self._kept = self._measured = len(self)
            self._kept_size = self._size = sum(map(_size_of, self))


def _size_of(observation: e.Observation) -> int:
    try:
        return size_of(observation)
    except (ValueError, RecursionError):  # Its worker will meet the same fault, which is not for the watch to raise.
        return 0


def _subject(observation: e.Observation) -> Hashable:
    """Of two with one subject, the later says all that the rules need. What cannot repeat is its own subject."""
    match observation:
        case e.PodObserved(node, pod):  # How it stood before its deletion decides its node's outcome.
            return type(observation), node, pod.uid, pod.deletion_grace is None
        case e.PodRefused(node, transient=True) | e.ResourceRefused(node, transient=True) | e.ResourceObserved(node):
            return type(observation), node
        case e.PodStopRefused(node):
            return type(observation), node
        case e.NodeEdited(node, phase):
            return type(observation), node, phase
        case LocksAwaited(request=request) | LocksRefused(request=request):
            return type(observation), request
        case e.WorkflowEdited(controls):
            return type(observation), controls.shutdown
        case e.WorkflowDeleted() | cron.CronStatusEdited():
            return type(observation)
        case cron.CronRunSeen(name, uid, outcome):
            return type(observation), name, uid, outcome
    return id(observation)
