"""A CronWorkflow's state, as a fold of one stream, and the status that Argo's tools read."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from tiphys.controller.model.events import cron
from tiphys.controller.model.events.workflow import Entry
from tiphys.controller.model.names import API_VERSION
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.times import SECOND, rfc3339

# The types of a CronWorkflow's status conditions.
SPEC_ERROR = "SpecError"
SUBMISSION_ERROR = "SubmissionError"


@dataclass(slots=True)
class CronState:
    """A CronWorkflow as its stream's events leave it. Only `evolve_cron` changes it."""

    uid: str
    namespace: str
    name: str
    definition: cron.CronDefinition
    snapshot: cron.CronSnapshot
    opened: int
    time: int
    version: int = 1
    closed: bool = False

    @property
    def active(self) -> list[str]:
        return [name for name, run in self.snapshot.runs.items() if not run.outcome]

    @property
    def being_replaced(self) -> list[str]:
        """The runs that must stop before the one that is owed may start. One that was deleted may still have pods."""
        owed, runs = self.snapshot.owed, self.snapshot.runs
        return [name for name in owed.replaces if name not in runs or not runs[name].outcome] if owed else []

    @property
    def conditions(self) -> dict[str, str]:
        found = {SPEC_ERROR: self.definition.errors, "SpecWarning": self.definition.warnings}
        return self.snapshot.conditions | {kind: "; ".join(messages) for kind, messages in found.items() if messages}


def fold_cron(entries: Iterable[Entry]) -> CronState:
    first, *rest = entries
    opening = first.event
    assert isinstance(opening, cron.CronOpened), "a CronWorkflow's stream begins with CronOpened"
    state = CronState(
        opening.uid,
        opening.namespace,
        opening.name,
        opening.definition,
        copy.deepcopy(opening.snapshot),
        opened=first.time,
        time=first.time,
    )
    for entry in rest:
        evolve_cron(state, entry)
    return state


def evolve_cron(state: CronState, entry: Entry) -> None:
    state.version, state.time = entry.seq, entry.time
    snapshot = state.snapshot
    match entry.event:
        case cron.CronEdited(definition):
            _edited(state, definition)
        case cron.CronStatusEdited(counters):
            restarted = entry.time // SECOND * SECOND if snapshot.counters.stopped else 0
            snapshot.cursor = max(snapshot.cursor, counters.last_scheduled or 0, restarted)
            snapshot.counters = counters
            snapshot.held = None
        case cron.CronTimeCame(time):
            snapshot.cursor = time
            snapshot.held = None
        case cron.CronRunRequested(request):
            snapshot.owed = request
            snapshot.held = None
            snapshot.conditions = _without(snapshot, SPEC_ERROR)
        case cron.CronTimeSkipped() as skipped:
            snapshot.held = skipped.time if skipped.held else None
            if skipped.condition:
                _set_condition(snapshot, skipped.condition, skipped.reason)
        case cron.CronRunSeen() as seen:
            _run_seen(snapshot, seen)
        case cron.CronRunGone(name):
            _settle_request(snapshot, name)
            snapshot.runs.pop(name, None)
        case cron.CronRunRefused(message=message):
            snapshot.owed = None
            _set_condition(snapshot, SUBMISSION_ERROR, message)
        case cron.CronRunPruned(name):
            snapshot.runs[name].pruned = True
        case cron.CronStopped():
            snapshot.counters = replace(snapshot.counters, stopped=True)
        case cron.CronClosed():
            state.closed = True


def _edited(state: CronState, definition: cron.CronDefinition) -> None:
    old, new, snapshot = state.definition.spec, definition.spec, state.snapshot
    if (old.schedules, old.timezone) != (new.schedules, new.timezone):
        snapshot.anchor = snapshot.cursor = max(snapshot.cursor, state.time // SECOND * SECOND)
        snapshot.held = None
    state.definition = definition
    snapshot.conditions = _without(snapshot, SPEC_ERROR)


def _run_seen(snapshot: cron.CronSnapshot, seen: cron.CronRunSeen) -> None:
    """A run that is first seen finished was counted by whoever watched it before."""
    before = snapshot.runs.get(seen.name)
    counters = snapshot.counters
    if (_settle_request(snapshot, seen.name) or (before and not before.outcome)) and seen.outcome:
        if seen.outcome is Phase.SUCCEEDED:
            snapshot.counters = replace(snapshot.counters, succeeded=counters.succeeded + 1)
        else:
            snapshot.counters = replace(snapshot.counters, failed=counters.failed + 1)
    snapshot.runs[seen.name] = cron.CronRun(seen.uid, seen.outcome, seen.finished)


def _settle_request(snapshot: cron.CronSnapshot, name: str) -> bool:
    """If this is the run that was still to be created, note that it no longer is, and return True."""
    if not snapshot.owed or snapshot.owed.name != name:
        return False
    snapshot.counters = replace(snapshot.counters, last_scheduled=snapshot.owed.time)
    snapshot.owed = None
    snapshot.conditions = _without(snapshot, SUBMISSION_ERROR)
    return True


def _set_condition(snapshot: cron.CronSnapshot, condition: str, message: str) -> None:
    snapshot.conditions[condition] = message
    if condition == SUBMISSION_ERROR:
        snapshot.counters = replace(snapshot.counters, failed=snapshot.counters.failed + 1)


def _without(snapshot: cron.CronSnapshot, condition: str) -> dict[str, str]:
    return {kind: message for kind, message in snapshot.conditions.items() if kind != condition}


def cron_status(state: CronState) -> dict[str, Any]:
    counters, runs = state.snapshot.counters, state.snapshot.runs
    workflow = {"apiVersion": API_VERSION, "kind": "Workflow", "namespace": state.namespace}
    return {
        "active": [workflow | {"name": name, "uid": runs[name].uid} for name in state.active],
        "conditions": [{"type": kind, "status": "True", "message": text} for kind, text in state.conditions.items()],
        "lastScheduledTime": None if counters.last_scheduled is None else rfc3339(counters.last_scheduled),
        "succeeded": counters.succeeded,
        "failed": counters.failed,
        "phase": "Stopped" if counters.stopped else "Active",
    }
