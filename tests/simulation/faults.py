"""The faults of one run. They are a plain list, so that a failure can be shrunk by leaving some out."""

from collections import Counter
from typing import NamedTuple

_CRASHES = ("crash before", "crash after")
_TROUBLES = (*_CRASHES, "429", "500", "lost reply", "slow reply")

# By the kind of moment at which they strike. The controller alone suffers these, so they may change no outcome.
OF_THE_CONTROLLER = {
    "commit": _CRASHES,
    "read": _TROUBLES,
    "relist": ("stale list",),  # A first list must be current, and we ask the real server for one that is.
    "write": (*_TROUBLES, *_CRASHES, "409", "500 after", "late landing", "crash and late landing"),
    "event": ("duplicate event", "late event", "skipped event", "broken watch", "410"),
    "time": (
        *("kill", "cut off", "fail over", "fill disk", "fill quota", "jump clock", "lose log", "restore log"),
        *("refuse deadlines", "refuse statuses", "damage log"),
    ),
}
OF_PEOPLE = (
    *("stop", "terminate", "suspend", "resume", "retry", "retry", "retry"),
    *("delete pod", "force delete pod", "evict pod", "delete workflow", "recreate workflow"),
)
CHANGING_OUTCOMES = (*OF_PEOPLE, "use up memory")


class Fault(NamedTuple):
    moment: str
    at: float  # Which of the moments of its kind; or for "time", the second.
    kind: str


class Faults:
    def __init__(self, faults):
        self.passed = Counter()
        self.struck = []
        self.timed = sorted(fault for fault in faults if fault.moment == "time")
        self._waiting = {(fault.moment, fault.at): fault.kind for fault in faults}

    def meet(self, moment, what):
        self.passed[moment] += 1
        if kind := self._waiting.get((moment, self.passed[moment]), ""):
            self.struck.append(f"{kind}: {what}")
        return kind


def draw(chance, passed, seconds, with_people):
    """`passed` and `seconds` are those of a run with no faults."""
    faults = []
    for _ in range(chance.choice([1, 2, 4, 8, 12])):
        moment = chance.choice(["commit", "read", "write", "write", "event", "time"])
        at = round(chance.uniform(0, seconds), 2) if moment == "time" else chance.randint(1, passed[moment] + 3)
        faults.append(Fault(moment, at, kind := chance.choice(OF_THE_CONTROLLER[moment])))
        if kind == "410" and chance.random() < 0.5:
            faults += [Fault("relist", each, "stale list") for each in range(1, 5)]
    for _ in range(chance.randint(1, 4) if with_people else 0):
        faults.append(Fault("time", at := round(chance.uniform(0, seconds * 1.3), 2), chance.choice(OF_PEOPLE)))
        if chance.random() < 0.3:  # So that the controller acts on a view from before.
            faults.append(Fault("time", round(at - 0.01, 2), "lag workflows"))
    if with_people and chance.random() < 0.3:
        faults.append(Fault("time", 0, "refuse deadlines"))
    if with_people and chance.random() < 0.3:
        faults.append(Fault("time", round(chance.uniform(0, seconds), 2), "use up memory"))
    return faults
