"""`tiphys simulate`, and what `tiphys what-if` shares with it."""

import dataclasses
import difflib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import click
from msgspec.structs import replace

from tiphys.controller.audit.whatif.assumptions import Assumptions
from tiphys.controller.audit.whatif.expectations import Expectation, parse_expectation, unmet_expectations
from tiphys.controller.audit.whatif.outcomes import BadAssumption
from tiphys.controller.audit.whatif.simulator import SimulatedRun, run_simulation
from tiphys.controller.cli.errors import in_one_line
from tiphys.controller.cli.params.common import output_option, parameter_option
from tiphys.controller.cli.params.template_files import given_in
from tiphys.controller.cli.params.workflow_files import read_files
from tiphys.controller.cli.render.node_tree import branches, headline, tree
from tiphys.controller.cli.render.style import duration
from tiphys.controller.cli.render.terminal import echo_json, echo_lines, note, printable
from tiphys.controller.documents.yaml_files import Document, UnreadableFile
from tiphys.controller.local.submission import SubmissionError, admit_documents, unused_parameters
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.status.workflow import status_of
from tiphys.controller.service.workers.pool import wall_clock

UNEXPECTED, UNKNOWN = 1, 3
_MOST_LISTED = 20
_MOST_ROWS = 200
_REPOSITORY = {"folder": {"path": "/simulated"}}  # Nothing is written there, and keys are the same each time.


def _each(parse: Callable[[tuple[str, ...]], object]) -> Callable[..., object]:
    def callback(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> object:
        try:
            return parse(texts)
        except (BadAssumption, ValueError) as error:
            raise click.UsageError(printable(str(error))) from None

    return callback


def supposing_options(command: Callable[..., None]) -> Callable[..., None]:
    for names, metavar, parse, text in (
        (["--expect", "expectations"], "[NODE=]PHASE", lambda texts: [*map(parse_expectation, texts)], "Require this."),
        (["--assume", "assumptions"], "NODE=OUTCOME", Assumptions, "Say what a pod, resource or Suspend node does."),
    ):
        command = click.option(*names, metavar=metavar, multiple=True, callback=_each(parse), help=text)(command)
    return output_option(parameter_option(command))


@click.command("simulate")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@supposing_options
def command(
    files: tuple[str, ...],
    parameters: dict[str, str],
    assumptions: Assumptions,
    expectations: list[Expectation],
    output: str,
) -> None:
    """Test workflows' logic in virtual time. Nothing runs, and no log is written.

    A pod or resource succeeds in a second unless an assumption says otherwise. NODE is a node's name, a display name,
    a step, a template, or a glob with *. The files may also hold WorkflowTemplates and ConfigMaps. For example:

    \b
      --assume build=Failed            also Error, deleted, evicted, Pending, Running
      --assume 'build=[137, 137, 0]'   exit codes, attempt by attempt
      --assume 'flip={result: heads, after: 5m, outputs: {size: 3}}'
      --assume 'job={fields: {status.phase: Done}}'
      --assume 'ping={status: 404, result: gone}'
      --assume 'build={phase: cached, outputs: {digest: abc}}'
      --expect Failed --expect notify=Succeeded

    Exits with 0 if each workflow ends as expected (by default, Succeeded), 1 if not, and 3 if its end is unknown.
    """
    if all(each.pattern for each in expectations):
        expectations.append(Expectation("", Phase.SUCCEEDED))
    with in_one_line(UnreadableFile, SubmissionError, BadAssumption):
        now, documents = wall_clock(), [_named(document) for document in read_files(files)]
        workflows, given = valid_workflows(documents, parameters, now), given_in(documents)
        runs = [
            run_simulation(replace(each, repository=_REPOSITORY), now, assumptions, supplied=given)
            for each in workflows
        ]
        check_assumptions(assumptions, runs)
    if output == "json":
        echo_json([as_json(run, expectations) for run in runs])
    else:
        echo_lines(line for run in runs for line in [*nodes_of(run), *ending(run, expectations)])
    leave(runs, expectations)


def _named(document: Document) -> Document:
    """A random suffix would change the names that assumptions give."""
    match document.body:
        case {"metadata": {"generateName": str(prefix)} as metadata} if prefix and not metadata.get("name"):
            return with_metadata(document, metadata | {"name": f"{prefix[:58]}sim"})
    return document


def with_metadata(document: Document, metadata: dict[str, Any]) -> Document:
    return dataclasses.replace(document, body=document.body | {"metadata": metadata})


def valid_workflows(documents: list[Document], parameters: dict[str, str], now: int) -> list[WorkflowAdmitted]:
    """An invalid spec is an error, or it would pass for the failure that a test expects."""
    workflows = admit_documents(documents, parameters, now)
    for name in unused_parameters(documents, parameters):
        note(f"-p {name}: no workflow declares or mentions this parameter.")
    for workflow in workflows:
        if workflow.errors:
            raise SubmissionError(f"{workflow.name}: invalid spec: {'; '.join(workflow.errors)}")
    return workflows


def check_assumptions(assumptions: Assumptions, runs: list[SimulatedRun]) -> None:
    for each in assumptions.all:
        if each.matched and not each.used:
            note(f"--assume {each.text} was not needed: the log, a closer assumption or a timer answered instead.")
        elif not each.matched and not all(run.state.finished for run in runs):
            note(f"--assume {each.text} matches no node so far.")
        elif not each.matched:
            nodes = [node for run in runs for node in run.state.nodes.values() if node.pod or node.resource_action]
            near = difflib.get_close_matches(each.pattern, {n for x in nodes for n in (x.display_name, x.template)}, 1)
            hint = f"; did you mean {near[0]}?" if near else ""
            is_of_cache = each.outcomes[0].phase == "cached"
            kinds = "step with memoize" if is_of_cache else "pod, resource or Suspend node"
            raise BadAssumption(f"--assume {each.text} matches no {kinds} that would run{hint * (not is_of_cache)}")


def as_json(run: SimulatedRun, expectations: list[Expectation]) -> dict[str, object]:
    state = run.state
    return {
        "name": state.workflow.name,
        "phase": state.phase if state.finished else None,
        "message": state.message,
        "unknowns": run.unknowns,
        "assumed": run.assumed,
        "notes": run.guesses,
        "unmet": _unmet(run, expectations),
        "status": status_of(state),
    }


def _unmet(run: SimulatedRun, expectations: list[Expectation]) -> list[str]:
    return list(unmet_expectations(run.state, expectations)) if run.state.finished else []


def nodes_of(run: SimulatedRun) -> Iterator[str]:
    yield from (f"warning: {printable(warning)}" for warning in run.state.workflow.warnings)
    if rows := list(branches(run.state)):
        yield from tree(rows[:_MOST_ROWS], run.now)
    if len(rows) > _MOST_ROWS:
        yield f"… and {len(rows) - _MOST_ROWS:,} more nodes, which -o json gives."


def ending(run: SimulatedRun, expectations: list[Expectation]) -> Iterator[str]:
    state = run.state
    if usual := sum(not text for text in run.assumed.values()):
        yield f"Taken to succeed in a second, for want of an assumption: {usual:,} of {len(run.assumed):,} steps."
    yield from map(printable, run.guesses[:_MOST_LISTED])
    if state.finished:
        yield f"It would end: {headline(state, run.now)}"
    else:
        elapsed = duration(run.now - run.log[0].time)
        yield f"How {printable(state.workflow.name)} would end is unknown. It can be followed for {elapsed}:"
        yield from listed(
            [
                f"{each.node or 'the workflow'}: {each.reason}" + f". Settle it with {each.option}" * bool(each.assume)
                for each in run.unknowns
            ]
        )
    yield from (f"Unmet: {printable(text)}" for text in _unmet(run, expectations))


def listed(lines: Sequence[str]) -> Iterator[str]:
    yield from (f"  {printable(line)}" for line in lines[:_MOST_LISTED])
    if len(lines) > _MOST_LISTED:
        yield f"  … and {len(lines) - _MOST_LISTED:,} more"


def leave(runs: list[SimulatedRun], expectations: list[Expectation]) -> None:
    if any(_unmet(run, expectations) for run in runs):
        raise SystemExit(UNEXPECTED)
    if not all(run.state.finished for run in runs):
        raise SystemExit(UNKNOWN)
