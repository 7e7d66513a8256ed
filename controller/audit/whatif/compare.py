"""Comparing a simulated run with the recorded one: where they first diverge, and which nodes end differently."""

import itertools
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tiphys.controller.audit.describe.phrases import request_of
from tiphys.controller.audit.redecide import describe_with_kind, json_differences
from tiphys.controller.audit.whatif.assumptions import Assumptions
from tiphys.controller.audit.whatif.node_match import step_identity
from tiphys.controller.audit.whatif.recorded_run import RecordedRun
from tiphys.controller.audit.whatif.simulator import SimulatedRun, run_simulation
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.state.workflow import Node, State

# A condition that is worded differently and gives the same answer has changed nothing.
_EVALUATIONS = (e.ConditionEvaluated, e.ResourceJudged)
_EXPLANATORY_FIELDS = ("cause", "rule", "root_cause")


# The fields of these three are part of the JSON output of `tiphys what-if`.
class DivergentDecision(Struct, frozen=True):
    decision: str
    rule: str
    because: list[str]  # The observation, and the conditions that were evaluated after it.


class Divergence(Struct, frozen=True):
    seq: int | None  # Of the recorded decision.
    time: int
    recorded: DivergentDecision | None
    supposed: DivergentDecision | None
    detail: str  # What differs, if the two read alike.


class OutcomeChange(Struct, frozen=True):
    node: str
    recorded: Phase | None
    supposed: Phase | None


def first_divergence(recorded_run: RecordedRun, run: SimulatedRun) -> Divergence | None:
    """A workflow that was retried by hand never ran in one go, so its own spec is simulated for comparison."""
    log = recorded_run.entries
    if recorded_run.retry:
        log = run_simulation(recorded_run.workflow, recorded_run.start, Assumptions(), recorded_run).log
    is_complete = isinstance(log[-1].event, e.WorkflowFinished)
    for old, new in itertools.zip_longest(_actions(log), _actions(run.log)):
        if (old is None and not is_complete) or (new is None and not run.state.finished):
            return None  # One of them is not known beyond here.
        if old is None or new is None or _comparable(old) != _comparable(new):
            detail = ""
            if old and new and describe_with_kind(old.event) == describe_with_kind(new.event):
                detail = next(json_differences(_comparable(old), _comparable(new)), "")
            time = min(entry.time for entry in (old, new) if entry)
            seq = old.seq if old and not recorded_run.retry else None
            return Divergence(seq, time, _describe(log, old), _describe(run.log, new), detail)
    return None


def _actions(log: list[e.Entry]) -> Iterator[e.Entry]:
    decisions = (entry for entry in log if isinstance(entry.event, e.Decision))
    return (entry for entry in decisions if not isinstance(entry.event, _EVALUATIONS))


def _comparable(entry: e.Entry) -> dict[str, Any]:
    plain = {key: value for key, value in to_plain(entry.event).items() if key not in _EXPLANATORY_FIELDS}
    if request_of(plain.get("limiter", "")):  # Its number moves with every event before it.
        del plain["limiter"]
    return plain | {"kind": entry.event.KIND}


def _describe(log: list[e.Entry], entry: e.Entry | None) -> DivergentDecision | None:
    if entry is None:
        return None
    assert isinstance(entry.event, e.Decision)
    because: list[str] = []
    for earlier in reversed(log[: entry.seq - 1]):
        is_observation = isinstance(earlier.event, e.Observation)
        if is_observation or (isinstance(earlier.event, _EVALUATIONS) and len(because) < 3):
            because.append(describe_with_kind(earlier.event))
        if is_observation:
            break
    return DivergentDecision(describe_with_kind(entry.event), entry.event.rule, because[::-1])


def changed_nodes(recorded: State, simulated: State) -> list[OutcomeChange]:
    """The nodes whose phase differs. If the simulation stopped short, only those that have ended."""
    old, new = _nodes_by_step(recorded), _nodes_by_step(simulated)
    found = []
    for key, node in (old | new).items():
        was, would = (each[key].phase if key in each else None for each in (old, new))
        if was != would and (simulated.finished or (key in new and node.finished)):
            found.append(OutcomeChange(node.name, was, would))
    return found


def _nodes_by_step(state: State) -> dict[tuple[str, bool], Node]:
    """A Retry node stands where the step stood, and its first attempt has that identity too."""
    nodes = (node for node in state.nodes.values() if node.type is not NodeType.STEP_GROUP)
    return {(step_identity(node.name), node.is_attempt): node for node in nodes}
