"""What `tiphys simulate` and `tiphys what-if` print about a simulated run."""

from collections.abc import Iterator, Sequence

from tiphys.controller.audit.whatif.expectations import Expectation, unmet_expectations
from tiphys.controller.audit.whatif.simulator import SimulatedRun, UnknownNode
from tiphys.controller.cli.render.node_tree import headline, tree_lines, tree_rows
from tiphys.controller.cli.render.style import format_duration
from tiphys.controller.cli.render.terminal import printable
from tiphys.controller.model.status.workflow import status_of

_MAX_LISTED = 20
_MAX_ROWS = 200


def run_as_json(run: SimulatedRun, expectations: list[Expectation]) -> dict[str, object]:
    state = run.state
    return {
        "name": state.workflow.name,
        "phase": state.phase if state.finished else None,
        "message": state.message,
        "unknowns": run.unknowns,
        "assumed": run.assumed,
        "notes": run.guesses,
        "unmet": unmet_expectations(state, expectations),
        "status": status_of(state),
    }


def node_lines(run: SimulatedRun) -> Iterator[str]:
    yield from (f"warning: {printable(warning)}" for warning in run.state.workflow.warnings)
    if rows := list(tree_rows(run.state)):
        yield from tree_lines(rows[:_MAX_ROWS], run.now)
    if len(rows) > _MAX_ROWS:
        yield f"… and {len(rows) - _MAX_ROWS:,} more nodes, which -o json gives."


def outcome_lines(run: SimulatedRun, expectations: list[Expectation]) -> Iterator[str]:
    """How it would end, or why that is unknown, with what was guessed and which expectations it misses."""
    state = run.state
    if defaulted := sum(not text for text in run.assumed.values()):
        yield f"Taken to succeed in a second, for want of an assumption: {defaulted:,} of {len(run.assumed):,} steps."
    yield from map(printable, run.guesses[:_MAX_LISTED])
    if state.finished:
        yield f"It would end: {headline(state, run.now)}"
    else:
        elapsed = format_duration(run.now - run.log[0].time)
        yield f"How {printable(state.workflow.name)} would end is unknown. It can be followed for {elapsed}:"
        yield from indented_list([_describe_unknown(each) for each in run.unknowns])
    yield from (f"Unmet: {printable(text)}" for text in unmet_expectations(state, expectations))


def _describe_unknown(unknown: UnknownNode) -> str:
    text = f"{unknown.node or 'the workflow'}: {unknown.reason}"
    return f"{text}. Settle it with {unknown.option}" if unknown.assume else text


def indented_list(lines: Sequence[str]) -> Iterator[str]:
    yield from (f"  {printable(line)}" for line in lines[:_MAX_LISTED])
    if len(lines) > _MAX_LISTED:
        yield f"  … and {len(lines) - _MAX_LISTED:,} more"
