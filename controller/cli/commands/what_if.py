"""`tiphys what-if`: try an edited spec against a past run."""

from collections.abc import Iterator

import click
from msgspec.structs import replace

from tiphys.controller.audit.describe.phrases import describe_workflow_template
from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.redecide import describe_with_kind, first_difference, json_differences
from tiphys.controller.audit.whatif.assumptions import Assumptions
from tiphys.controller.audit.whatif.compare import Divergence, OutcomeChange, changed_nodes, first_divergence
from tiphys.controller.audit.whatif.expectations import Expectation
from tiphys.controller.audit.whatif.outcomes import BadAssumption
from tiphys.controller.audit.whatif.recorded_run import RecordedRun
from tiphys.controller.audit.whatif.simulator import SimulatedRun, run_simulation
from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import log_option
from tiphys.controller.cli.params.select_workflow import load_history
from tiphys.controller.cli.params.template_files import as_document, supplied_objects_in, workflow_templates_in
from tiphys.controller.cli.params.workflow_files import read_files, with_metadata
from tiphys.controller.cli.render.node_tree import headline
from tiphys.controller.cli.render.simulated_run import indented_list, outcome_lines, run_as_json
from tiphys.controller.cli.render.terminal import echo_json, echo_lines, printable
from tiphys.controller.cli.simulation import (
    check_assumptions,
    exit_unless_as_expected,
    simulation_options,
    valid_workflows,
)
from tiphys.controller.documents.yaml_files import Document, Lines, UnreadableFile
from tiphys.controller.local.submission import SubmissionError
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.events.operations import OperationRequested, ReadTemplate
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.names import API_VERSION
from tiphys.controller.model.spec.merge import merged
from tiphys.controller.model.spec.workflow import Spec, parse
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.times import precise
from tiphys.controller.service.admission import workflow_template_ref_of
from tiphys.store.interface import Backend

_NOT_FROM_FILES = ("uid", "created", "settings", "repository", "repository_ref")


@click.command("what-if")
@click.argument("workflow")
@click.option(
    "--spec",
    "files",
    metavar="FILE",
    multiple=True,
    help="An edited Workflow, WorkflowTemplate or ConfigMap. May be repeated.",
)
@simulation_options
@log_option
def command(
    workflow: str,
    files: tuple[str, ...],
    parameters: dict[str, str],
    assumptions: Assumptions,
    expectations: list[Expectation],
    output: str,
    log: Backend,
) -> None:
    """Try an edited spec against a past run. This shows whether a fix would have helped.

    WORKFLOW is a name, NAMESPACE/NAME, a UID or @latest. A pod does what the log says, if the new run asks for the
    same pod. Any other is unknown, until --assume says how it would end: see `tiphys simulate --help`.

    Exits with 0 if the end is known, 3 if it is not, and 1 if it is not what --expect requires.
    """
    history = load_history(log, workflow)
    with one_line_errors(NotInLog, UnreadableFile, SubmissionError, BadAssumption):
        difference = first_difference(history)
        recorded_run = RecordedRun(history.entries())
        recorded = history.state()
        documents = read_files(files)
        edited = recorded_run.workflow
        if files or parameters:
            edited = _edited_workflow(recorded_run, documents, parameters)
        run = run_simulation(edited, recorded_run.start, assumptions, recorded_run, supplied_objects_in(documents))
        check_assumptions(assumptions, [run])
    divergence = first_divergence(recorded_run, run)
    changed = changed_nodes(recorded, run.state)
    notes = list(_notes(recorded_run, run))
    if difference:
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


def _edited_workflow(
    recorded_run: RecordedRun, documents: list[Document], parameters: dict[str, str]
) -> WorkflowAdmitted:
    """The new spec under the old identity. What the files lack, the Workflow included, is as it was recorded."""
    recorded = recorded_run.workflow
    templates = workflow_templates_in(documents)
    if not any(map(_is_workflow, documents)):
        base = workflow_template_ref_of(recorded.written)
        _require_templates_are_used(recorded_run, templates)
        spec = recorded.written if base and base.key in templates else recorded.spec
        body = {"apiVersion": API_VERSION, "kind": "Workflow", "spec": spec}
        documents = [*documents, Document(body, "the recorded workflow", Lines(1, {}))]
    documents = [_with_recorded_identity(each, recorded) if _is_workflow(each) else each for each in documents]
    for key, template_spec in recorded.workflow_templates.items():
        if key not in templates:
            documents.append(as_document(key, template_spec))
    new, *others = valid_workflows(documents, parameters, 0)
    if others:
        raise SubmissionError(f"--spec must give one Workflow, and gives {len(others) + 1}")
    return replace(new, **{field: getattr(recorded, field) for field in _NOT_FROM_FILES})


def _is_workflow(document: Document) -> bool:
    return bool(document.body.get("kind") == "Workflow")


def _require_templates_are_used(recorded_run: RecordedRun, workflow_templates: set[str]) -> None:
    """A mistyped name would seem to make no difference. One template is enough, since it may refer to the rest."""
    events = (entry.event for entry in recorded_run.entries)
    operations = (event.operation for event in events if isinstance(event, OperationRequested))
    used = {
        *recorded_run.workflow.workflow_templates,
        *(operation.workflow_template for operation in operations if isinstance(operation, ReadTemplate)),
    }
    if base := workflow_template_ref_of(recorded_run.workflow.written):
        used.add(base.key)
    if workflow_templates and used.isdisjoint(workflow_templates):
        names = f"no workflowTemplateRef or templateRef to {describe_workflow_template(min(workflow_templates))}"
        raise SubmissionError(f"--spec gives no Workflow, and {recorded_run.workflow.name} has {names}")


def _with_recorded_identity(document: Document, recorded: WorkflowAdmitted) -> Document:
    """Submitting adds labels and annotations that no file has, so the recorded ones stay."""
    metadata = merged({"labels": recorded.labels, "annotations": recorded.annotations}, document.body.get("metadata"))
    identity = {"name": recorded.name, "namespace": recorded.namespace}
    return with_metadata(document, metadata | identity) if isinstance(metadata, dict) else document


def _notes(recorded_run: RecordedRun, run: SimulatedRun) -> Iterator[str]:
    if recorded_run.retry:
        seq = recorded_run.retry.seq
        yield f"It was retried or taken back at event {seq}. This is one run, with each node's latest pod."
    if recorded_run.adoption:
        yield "It was adopted. The nodes that had ended by then stand as they were, whatever the edit."
    for entry in recorded_run.edits:
        if entry.time <= run.now:
            yield f"Replayed at its time: event {entry.seq}, {describe_with_kind(entry.event)}"
    old, new = recorded_run.workflow, run.state.workflow
    if not old.errors:
        if old.spec.get("artifactRepositoryRef") != new.spec.get("artifactRepositoryRef"):
            yield "The new artifactRepositoryRef is not looked up. The recorded repository stands in for it."
        # A file seldom has the values that `argo submit -p` gave.
        yield from (f"Parameter {text}." for text in json_differences(_arguments(old), _arguments(new)))


def _arguments(workflow: WorkflowAdmitted) -> object:
    return to_plain({str(each.name): each.value for each in parse(workflow.spec, Spec).arguments.parameters})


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
