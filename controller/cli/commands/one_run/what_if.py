"""`tiphys what-if`: try an edited spec against a past run."""

from collections.abc import Iterator

import click

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.history import History
from tiphys.controller.audit.redecide import first_difference
from tiphys.controller.audit.runs.selection import RunSelection
from tiphys.controller.audit.whatif.assumptions import Assumptions
from tiphys.controller.audit.whatif.compare import Divergence, OutcomeChange, changed_nodes, first_divergence
from tiphys.controller.audit.whatif.expectations import Expectation
from tiphys.controller.audit.whatif.outcomes import BadAssumption
from tiphys.controller.audit.whatif.recorded_run import RecordedRun
from tiphys.controller.audit.whatif.simulator import SimulatedRun, run_simulation
from tiphys.controller.audit.whatif.spec_patch import SpecPatch
from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.run_selection import run_selection_options
from tiphys.controller.cli.params.select_workflow import load_with_withheld
from tiphys.controller.cli.params.source import source_options
from tiphys.controller.cli.params.spec_edit import edit_options
from tiphys.controller.cli.params.workflow_files import read_files
from tiphys.controller.cli.render.node_tree import headline
from tiphys.controller.cli.render.simulated_run import indented_list, outcome_lines, run_as_json
from tiphys.controller.cli.render.terminal import echo_json, echo_lines, echo_stderr, printable
from tiphys.controller.cli.simulation import (
    check_assumptions,
    exit_unless_as_expected,
    simulation_options,
)
from tiphys.controller.cli.sources.interface import Source
from tiphys.controller.cli.what_if_selection import try_on_selection
from tiphys.controller.client.messages import hides_values
from tiphys.controller.documents.yaml_files import UnreadableFile
from tiphys.controller.local.submission import SubmissionError
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.times import precise
from tiphys.controller.spec_edit.edit import SpecEdit
from tiphys.controller.spec_edit.notes import notes_on


@click.command("what-if")
@click.argument("workflow", required=False)
@run_selection_options
@click.option("--all", "all_runs", is_flag=True, help="Try it against every run in the log.")
@edit_options
@simulation_options
@source_options
def command(
    workflow: str | None,
    selection: RunSelection,
    all_runs: bool,
    files: tuple[str, ...],
    patches: list[SpecPatch],
    file_patches: list[SpecPatch],
    parameters: dict[str, str],
    assumptions: Assumptions,
    expectations: list[Expectation],
    output: str,
    source: Source,
) -> None:
    """Try an edit against past runs. This shows whether a fix would have helped.

    WORKFLOW is a name, NAMESPACE/NAME, a UID or @latest. A pod does what the log says, if the new run asks for the
    same pod. Any other is unknown, until --assume says how it would end: see `tiphys simulate --help`.

    Exits with 0 if the end is known, 3 if it is not, and 1 if it is not what --expect requires.

    In place of WORKFLOW, select runs with --pipeline, -l, --since and so on, to count what would have changed. An
    unknown end is then an exit code of 3 only with --expect.
    """
    is_selection = all_runs or selection != RunSelection()
    if is_selection == (workflow is not None):
        raise click.UsageError("Give either a WORKFLOW, or options that select runs, such as --pipeline or --all.")
    with one_line_errors(UnreadableFile, SubmissionError):
        edit = SpecEdit(read_files(files), [*file_patches, *patches], parameters, keeps_arguments=is_selection)
        edit.check()
    if workflow is None:
        try_on_selection(source, selection, edit, assumptions, expectations, output)
    else:
        history, withheld = load_with_withheld(source, workflow)
        _try_on_one(history, hides_values(withheld), edit, assumptions, expectations, output)


def _try_on_one(
    history: History,
    lacks_values: bool,
    edit: SpecEdit,
    assumptions: Assumptions,
    expectations: list[Expectation],
    output: str,
) -> None:
    with one_line_errors(NotInLog, SubmissionError, BadAssumption):
        difference = first_difference(history)
        recorded_run = RecordedRun(history.entries())
        recorded = history.state()
        edited = edit.applied_to(recorded_run)
        edit.require_applied(recorded_run.workflow.name)
        for warning in edit.warnings():
            echo_stderr(warning)
        run = run_simulation(edited.workflow, recorded_run.start, assumptions, recorded_run, edited.supplied)
        check_assumptions(assumptions, [run])
    divergence = first_divergence(recorded_run, run)
    changed = changed_nodes(recorded, run.state)
    notes = list(notes_on(recorded_run, run))
    if difference and lacks_values:
        notes.append(f"Without what the server withholds, the run is decided otherwise at event {difference.seq}.")
    elif difference:
        notes.append(f"Even with no edit, the run is decided otherwise at event {difference.seq}: {difference.message}")
    if output == "json":
        comparison = {
            "recorded": {"phase": recorded.phase, "message": recorded.message},
            "divergence": divergence and to_plain(divergence) | {"time": precise(divergence.time)},
            "changes": changed,
            "notes": notes + run.guesses,
        }
        echo_json(run_as_json(run, expectations) | comparison)
    else:
        echo_lines([*_comparison_lines(recorded, run, divergence, changed, notes), *outcome_lines(run, expectations)])
    exit_unless_as_expected([run], expectations)


def _comparison_lines(
    recorded: State, run: SimulatedRun, divergence: Divergence | None, changed: list[OutcomeChange], notes: list[str]
) -> Iterator[str]:
    yield f"Recorded: {headline(recorded, recorded.time)}"
    yield from indented_list(notes)
    yield ""
    if divergence:
        yield from _divergence_lines(divergence)
    else:
        yield "No divergence." if run.state.finished and recorded.finished else "No divergence, as far as is known."
    if changed:
        yield "\nNodes that would end otherwise:"
        yield from indented_list([f"{c.node}: {c.recorded or 'absent'} → {c.supposed or 'absent'}" for c in changed])
    if run.assumed:
        yield "\nAssumed, and not from the log:"
        yield from indented_list([f"{node}: {text}" for node, text in run.assumed.items()])
    yield ""


def _divergence_lines(divergence: Divergence) -> Iterator[str]:
    event = f"event {divergence.seq}, " if divergence.seq else ""
    yield f"It would diverge at {event}{precise(divergence.time)}:"
    for label, side in (("recorded", divergence.recorded), ("would be", divergence.supposed)):
        yield f"  {label}  {printable(side.decision) if side else 'nothing more'}"
        yield from (f"     after  {printable(reason)}" for reason in (side.because if side else ()))
    if divergence.detail:
        yield f"  in which  {printable(divergence.detail)}"
