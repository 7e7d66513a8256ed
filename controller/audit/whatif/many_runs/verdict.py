"""What an edit would have done to one run, in brief."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from tiphys.controller.audit.history import History
from tiphys.controller.audit.list_runs import Run
from tiphys.controller.audit.redecide import why_not_redecidable
from tiphys.controller.audit.whatif.assumptions import Assumptions
from tiphys.controller.audit.whatif.compare import OutcomeChange, changed_nodes
from tiphys.controller.audit.whatif.expectations import Expectation, unmet_expectations
from tiphys.controller.audit.whatif.fakes.operations import SuppliedObjects
from tiphys.controller.audit.whatif.node_match import step_identity
from tiphys.controller.audit.whatif.recorded_run import RecordedRun
from tiphys.controller.audit.whatif.simulator import SimulatedRun, UnknownNode, run_simulation
from tiphys.controller.model.events.values import Timer
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.state.workflow import Node, State

MAX_LISTED = 20  # Of each list in a verdict.


class Result(StrEnum):
    """The values are part of the JSON output."""

    SAME = "same"  # The workflow and each of its steps would have ended as they did.
    STEPS_CHANGED = "steps-changed"  # Only the workflow would have.
    CHANGED = "changed"
    UNKNOWN = "unknown"
    NOT_SIMULATED = "not-simulated"


class Verdict(Struct, frozen=True, kw_only=True, rename="camel"):
    """The fields are part of the JSON output."""

    namespace: str
    name: str
    uid: str
    recorded: str  # Its phase.
    result: Result
    phase: str | None = None  # The one that it would have ended in, if that is known.
    reason: str = ""  # Why it was not simulated.
    edited: bool = False  # Whether the edit changes anything that it ran from.
    retried: list[str] = []  # The steps that would have had more attempts.
    changes: list[OutcomeChange] = []
    unknowns: list[UnknownNode] = []
    assumed: bool = False  # Whether it rests on an `--assume`.
    unmet: list[str] = []


@dataclass(frozen=True, slots=True)
class EditedRun:
    """What a run would have started from."""

    workflow: WorkflowAdmitted
    supplied: SuppliedObjects
    is_edited: bool


def not_simulated(run: Run, reason: str) -> Verdict:
    return replace(_verdict(run, Result.NOT_SIMULATED), reason=reason)


def why_not_simulated(run: Run) -> str:
    """What can be told without reading its events."""
    if why := why_not_redecidable(run.info):
        return why
    return "" if run.summary.finished is not None else "it has not finished"


def verdict_on(
    history: History,
    edit: Callable[[RecordedRun], EditedRun],
    assumptions: Assumptions,
    expectations: Sequence[Expectation],
) -> Verdict:
    recorded = history.state()
    recorded_run = RecordedRun(history.entries())
    edited = edit(recorded_run)
    run = run_simulation(edited.workflow, recorded_run.start, assumptions, recorded_run, edited.supplied)
    changes = _changed_steps(recorded, run.state)
    retried = list(_retried_steps(recorded, run.state))
    result = _result(recorded, run, changes)
    if (result is not Result.SAME or retried) and not _is_reproduced(recorded, recorded_run):
        return not_simulated(history.run, "even with no edit, a simulation does not end as the run did")
    return replace(
        _verdict(history.run, result),
        phase=run.state.phase if run.state.finished else None,
        edited=edited.is_edited,
        retried=retried[:MAX_LISTED],
        changes=changes[:MAX_LISTED],
        unknowns=run.unknowns[:MAX_LISTED],
        assumed=bool(run.assumed),
        unmet=unmet_expectations(run.state, list(expectations)),
    )


def _verdict(run: Run, result: Result) -> Verdict:
    stream = run.info.stream
    return Verdict(namespace=stream.namespace, name=stream.name, uid=stream.key, recorded=run.phase, result=result)


def _result(recorded: State, run: SimulatedRun, changes: list[OutcomeChange]) -> Result:
    if not run.state.finished:
        return Result.UNKNOWN
    if run.state.phase != recorded.phase:
        return Result.CHANGED
    return Result.STEPS_CHANGED if changes else Result.SAME


def _is_reproduced(recorded: State, recorded_run: RecordedRun) -> bool:
    """If it is not, the edit must not be given the credit or the blame."""
    run = run_simulation(recorded_run.workflow, recorded_run.start, Assumptions(), recorded_run)
    return _result(recorded, run, _changed_steps(recorded, run.state)) is Result.SAME


def _changed_steps(recorded: State, simulated: State) -> list[OutcomeChange]:
    """A step that gains or loses a retryStrategy gains or loses the node of its first attempt, which is no change."""

    def is_attempt(name: str) -> bool:
        return any(name in state.nodes and state.nodes[name].is_attempt for state in (recorded, simulated))

    return [change for change in changed_nodes(recorded, simulated) if not is_attempt(change.node)]


def _retried_steps(recorded: State, simulated: State) -> Iterator[str]:
    before = Counter({step_identity(node.name): len(node.members) for node in _retry_nodes(recorded)})
    for node in _retry_nodes(simulated):
        is_next_due = Timer.BACKOFF in simulated.timers.get(node.name, ())
        is_next_queued = f"{node.name}({len(node.members)})" in simulated.queued
        if len(node.members) + (is_next_due or is_next_queued) > max(before[step_identity(node.name)], 1):
            yield node.name


def _retry_nodes(state: State) -> Iterator[Node]:
    return (node for node in state.nodes.values() if node.type is NodeType.RETRY)
