"""Where a supposed run parts from the recorded one, and which nodes end otherwise."""

import itertools
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tiphys.controller.audit.describe.phrases import request_of
from tiphys.controller.audit.redecide import changes, in_words
from tiphys.controller.audit.whatif.assumptions import Assumptions
from tiphys.controller.audit.whatif.node_match import identity
from tiphys.controller.audit.whatif.recorded_run import RecordedRun
from tiphys.controller.audit.whatif.simulator import SimulatedRun, play
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.state.workflow import Node, State

# A condition that is worded otherwise and gives the same answer has changed nothing.
_REASONS = (e.ConditionEvaluated, e.ResourceJudged)


class Side(Struct, frozen=True):
    decision: str
    rule: str
    because: list[str]  # The observation, and the conditions that were weighed after it.


class Divergence(Struct, frozen=True):
    seq: int | None  # Of the recorded decision.
    time: int
    recorded: Side | None
    supposed: Side | None
    detail: str  # What differs, if the two read alike.


class OutcomeChange(Struct, frozen=True):
    node: str
    recorded: Phase | None
    supposed: Phase | None


def divergence(past: RecordedRun, run: SimulatedRun) -> Divergence | None:
    """A workflow that was retried by hand never ran in one go, so its own spec is played for comparison."""
    log = play(past.workflow, past.start, Assumptions(), past).log if past.retry else past.entries
    is_whole = isinstance(log[-1].event, e.WorkflowFinished)
    for old, new in itertools.zip_longest(_deeds(log), _deeds(run.log)):
        if (old is None and not is_whole) or (new is None and not run.state.finished):
            return None  # One of them is not known beyond here.
        if old is None or new is None or _gist(old) != _gist(new):
            alike = old and new and in_words(old.event) == in_words(new.event)
            detail = next(changes(_gist(old), _gist(new)), "") if old and new and alike else ""
            time = min(entry.time for entry in (old, new) if entry)
            seq = old.seq if old and not past.retry else None
            return Divergence(seq, time, _side(log, old), _side(run.log, new), detail)
    return None


def _deeds(log: list[e.Entry]) -> Iterator[e.Entry]:
    return (entry for entry in log if isinstance(entry.event, e.Decision) and not isinstance(entry.event, _REASONS))


def _gist(entry: e.Entry) -> dict[str, Any]:
    plain = {key: value for key, value in to_plain(entry.event).items() if key not in ("cause", "rule")}
    if request_of(plain.get("limiter", "")):  # Its number moves with every event before it.
        del plain["limiter"]
    return plain | {"kind": entry.event.KIND}


def _side(log: list[e.Entry], entry: e.Entry | None) -> Side | None:
    if entry is None:
        return None
    assert isinstance(entry.event, e.Decision)
    because: list[str] = []
    for earlier in reversed(log[: entry.seq - 1]):
        is_observation = isinstance(earlier.event, e.Observation)
        if is_observation or (isinstance(earlier.event, _REASONS) and len(because) < 3):
            because.append(in_words(earlier.event))
        if is_observation:
            break
    return Side(in_words(entry.event), entry.event.rule, because[::-1])


def changed_nodes(recorded: State, supposed: State) -> list[OutcomeChange]:
    """Of a run that stops short, only the nodes that have ended."""
    old, new = _steps(recorded), _steps(supposed)
    found = []
    for key, node in (old | new).items():
        was, would = (each[key].phase if key in each else None for each in (old, new))
        if was != would and (supposed.finished or (key in new and node.finished)):
            found.append(OutcomeChange(node.name, was, would))
    return found


def _steps(state: State) -> dict[tuple[str, bool], Node]:
    """A Retry node stands where the step stood, and its first attempt has that identity too."""
    nodes = (node for node in state.nodes.values() if node.type is not NodeType.STEP_GROUP)
    return {(identity(node.name), node.is_attempt): node for node in nodes}
