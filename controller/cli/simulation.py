"""What `tiphys simulate` and `tiphys what-if` share: their options, their checks and their exit codes."""

import difflib
from collections.abc import Callable

import click

from tiphys.controller.audit.whatif.assumptions import Assumption, Assumptions
from tiphys.controller.audit.whatif.expectations import Expectation, parse_expectation, unmet_expectations
from tiphys.controller.audit.whatif.outcomes import BadAssumption
from tiphys.controller.audit.whatif.simulator import SimulatedRun
from tiphys.controller.cli.params.common import output_option, parameter_option
from tiphys.controller.cli.params.workflow_files import warn_of_unused_parameters
from tiphys.controller.cli.render.terminal import echo_stderr, printable
from tiphys.controller.documents.yaml_files import Document
from tiphys.controller.local.submission import SubmissionError, admit_documents
from tiphys.controller.model.events.workflow import WorkflowAdmitted

EXIT_UNEXPECTED = 1
EXIT_UNKNOWN = 3


def _parse_assumptions(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> Assumptions:
    try:
        return Assumptions(texts)
    except (BadAssumption, ValueError) as error:
        raise click.UsageError(printable(str(error))) from None


def _parse_expectations(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> list[Expectation]:
    try:
        return [parse_expectation(text) for text in texts]
    except ValueError as error:
        raise click.UsageError(printable(str(error))) from None


_assume_option = click.option(
    "--assume",
    "assumptions",
    metavar="NODE=OUTCOME",
    multiple=True,
    callback=_parse_assumptions,
    help="Say how a pod, resource or Suspend node ends. May be repeated.",
)
_expect_option = click.option(
    "--expect",
    "expectations",
    metavar="[NODE=]PHASE",
    multiple=True,
    callback=_parse_expectations,
    help="Require the workflow, or a node, to end in this phase. May be repeated.",
)


def simulation_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command `output`, `parameters`, `assumptions` and `expectations`."""
    return output_option(parameter_option(_assume_option(_expect_option(command))))


def valid_workflows(documents: list[Document], parameters: dict[str, str], now: int) -> list[WorkflowAdmitted]:
    """An invalid spec is an error, or it would pass for the failure that a test expects."""
    workflows = admit_documents(documents, parameters, now)
    warn_of_unused_parameters(documents, parameters)
    for workflow in workflows:
        if workflow.errors:
            raise SubmissionError(f"{workflow.name}: invalid spec: {'; '.join(workflow.errors)}")
    return workflows


def check_assumptions(assumptions: Assumptions, runs: list[SimulatedRun]) -> None:
    """Point out those that had no effect. Raises BadAssumption for one that no node of the finished runs matches."""
    for each in assumptions.all:
        if each.matched and not each.used:
            answered = "the log, a closer assumption or a timer answered instead"
            echo_stderr(f"--assume {each.text} was not needed: {answered}.")
        elif not each.matched and not all(run.state.finished for run in runs):
            echo_stderr(f"--assume {each.text} matches no node so far.")
        elif not each.matched:
            raise BadAssumption(_no_match_message(each, runs))


def _no_match_message(assumption: Assumption, runs: list[SimulatedRun]) -> str:
    if assumption.is_for_cache:
        return f"--assume {assumption.text} matches no step with memoize that would run"
    nodes = [node for run in runs for node in run.state.nodes.values() if node.pod or node.resource_action]
    names = {name for node in nodes for name in (node.display_name, node.template)}
    close = difflib.get_close_matches(assumption.pattern, names, 1)
    hint = f"; did you mean {close[0]}?" if close else ""
    return f"--assume {assumption.text} matches no pod, resource or Suspend node that would run{hint}"


def exit_unless_as_expected(runs: list[SimulatedRun], expectations: list[Expectation]) -> None:
    if any(unmet_expectations(run.state, expectations) for run in runs):
        raise SystemExit(EXIT_UNEXPECTED)
    if not all(run.state.finished for run in runs):
        raise SystemExit(EXIT_UNKNOWN)
