"""`tiphys simulate`: test a workflow's logic without running its steps."""

import click
from msgspec.structs import replace

from tiphys.controller.audit.whatif.assumptions import Assumptions
from tiphys.controller.audit.whatif.expectations import Expectation
from tiphys.controller.audit.whatif.outcomes import BadAssumption
from tiphys.controller.audit.whatif.simulator import run_simulation
from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.workflow_files import read_files, with_metadata
from tiphys.controller.cli.render.simulated_run import node_lines, outcome_lines, run_as_json
from tiphys.controller.cli.render.terminal import echo_json, echo_lines
from tiphys.controller.cli.simulation import (
    check_assumptions,
    exit_unless_as_expected,
    simulation_options,
    valid_workflows,
)
from tiphys.controller.documents.yaml_files import Document, UnreadableFile
from tiphys.controller.local.submission import SubmissionError
from tiphys.controller.model.phases import Phase
from tiphys.controller.service.workers.pool import wall_clock
from tiphys.controller.spec_edit.template_files import supplied_objects_in

_REPOSITORY = {"folder": {"path": "/simulated"}}  # Nothing is written there, and keys are the same each time.


@click.command("simulate")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@simulation_options
def command(
    files: tuple[str, ...],
    parameters: dict[str, str],
    assumptions: Assumptions,
    expectations: list[Expectation],
    output: str,
) -> None:
    """Test a workflow's logic without running its steps. No log is written.

    A pod or resource succeeds in a second unless --assume says otherwise. NODE is a full node name, a display name,
    a step or task, or a template, and may contain *. The files may also hold WorkflowTemplates and ConfigMaps.
    For example:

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
    with one_line_errors(UnreadableFile, SubmissionError, BadAssumption):
        now = wall_clock()
        documents = [_with_fixed_name(document) for document in read_files(files)]
        workflows = [replace(each, repository=_REPOSITORY) for each in valid_workflows(documents, parameters, now)]
        supplied = supplied_objects_in(documents)
        runs = [run_simulation(workflow, now, assumptions, supplied=supplied) for workflow in workflows]
        check_assumptions(assumptions, runs)
    if output == "json":
        echo_json([run_as_json(run, expectations) for run in runs])
    else:
        echo_lines(line for run in runs for line in [*node_lines(run), *outcome_lines(run, expectations)])
    exit_unless_as_expected(runs, expectations)


def _with_fixed_name(document: Document) -> Document:
    """The random suffix of a `generateName` would change the node names that assumptions give."""
    match document.body:
        case {"metadata": {"generateName": str(prefix)} as metadata} if prefix and not metadata.get("name"):
            return with_metadata(document, metadata | {"name": f"{prefix[:58]}sim"})
    return document
