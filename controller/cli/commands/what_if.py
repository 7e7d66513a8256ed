"""`tiphys what-if`."""

from collections.abc import Iterator

import click
from msgspec.structs import replace

from tiphys.controller.audit.describe.phrases import describe_workflow_template
from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.redecide import changes, first_difference, in_words
from tiphys.controller.audit.whatif.assumptions import Assumptions
from tiphys.controller.audit.whatif.compare import Divergence, OutcomeChange, changed_nodes, divergence
from tiphys.controller.audit.whatif.expectations import Expectation
from tiphys.controller.audit.whatif.outcomes import BadAssumption
from tiphys.controller.audit.whatif.recorded_run import RecordedRun
from tiphys.controller.audit.whatif.simulator import SimulatedRun, run_simulation
from tiphys.controller.cli.commands import simulate
from tiphys.controller.cli.errors import in_one_line
from tiphys.controller.cli.params.common import log_option
from tiphys.controller.cli.params.select_workflow import chosen_history
from tiphys.controller.cli.params.template_files import as_document, given_in, workflow_templates_in
from tiphys.controller.cli.params.workflow_files import read_files
from tiphys.controller.cli.render.node_tree import headline
from tiphys.controller.cli.render.terminal import echo_json, echo_lines, printable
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
@click.option("--spec", "files", metavar="FILE", multiple=True, help="An edited Workflow, template or ConfigMap.")
@simulate.supposing_options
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
    """Decide a recorded run again with an edited spec, to see whether a fix would have helped.

    WORKFLOW is a name, NAMESPACE/NAME, a UID or @latest. A pod does what the log says, if the new run asks for the
    same pod. Any other is unknown, until --assume says how it would end: see `tiphys simulate --help`.

    Exits with 0 if the end is known, 3 if it is not, and 1 if it is not what --expect requires.
    """
    history = chosen_history(log, workflow)
    with in_one_line(NotInLog, UnreadableFile, SubmissionError, BadAssumption):
        drift = first_difference(history)
        past, recorded = RecordedRun(history.entries()), history.state()
        documents = read_files(files)
        edited = _edited(past, documents, parameters) if files or parameters else past.workflow
        run = run_simulation(edited, past.start, assumptions, past, given_in(documents))
        simulate.check_assumptions(assumptions, [run])
    parting, changed, notes = divergence(past, run), changed_nodes(recorded, run.state), list(_notes(past, run))
    if drift:
        notes.append(f"Even with no edit, the run is decided otherwise at event {drift.seq}: {drift.message}")
    if output == "json":
        echo_json(
            simulate.as_json(run, expectations)
            | {
                "recorded": {"phase": recorded.phase, "message": recorded.message},
                "divergence": parting and to_plain(parting) | {"time": precise(parting.time)},
                "changes": changed,
                "notes": notes + run.guesses,
            }
        )
    else:
        echo_lines([*_comparison(recorded, run, parting, changed, notes), *simulate.ending(run, expectations)])
    simulate.leave([run], expectations)


def _edited(past: RecordedRun, documents: list[Document], parameters: dict[str, str]) -> WorkflowAdmitted:
    """The new spec under the old identity. What the files lack, the Workflow included, is as it was recorded."""
    recorded, templates = past.workflow, workflow_templates_in(documents)
    if not any(document.body.get("kind") == "Workflow" for document in documents):
        base = workflow_template_ref_of(recorded.written)
        _require_use(past, templates)
        spec = recorded.written if base and base.key in templates else recorded.spec
        body = {"apiVersion": API_VERSION, "kind": "Workflow", "spec": spec}
        documents = [*documents, Document(body, "the recorded workflow", Lines(1, {}))]
    documents = [_renamed(each, recorded) if each.body.get("kind") == "Workflow" else each for each in documents]
    documents += [
        as_document(name, spec) for name, spec in recorded.workflow_templates.items() if name not in templates
    ]
    new, *others = simulate.valid_workflows(documents, parameters, 0)
    if others:
        raise SubmissionError(f"--spec must give one Workflow, and gives {len(others) + 1}")
    return replace(new, **{field: getattr(recorded, field) for field in _NOT_FROM_FILES})


def _require_use(past: RecordedRun, workflow_templates: set[str]) -> None:
    """Or a template under a wrong name would seem to make no difference. One that is used may name the others."""
    asked = (entry.event.operation for entry in past.entries if isinstance(entry.event, OperationRequested))
    used = {
        *past.workflow.workflow_templates,
        *(operation.workflow_template for operation in asked if isinstance(operation, ReadTemplate)),
    }
    if base := workflow_template_ref_of(past.workflow.written):
        used.add(base.key)
    if workflow_templates and used.isdisjoint(workflow_templates):
        names = f"no workflowTemplateRef or templateRef to {describe_workflow_template(min(workflow_templates))}"
        raise SubmissionError(f"--spec gives no Workflow, and {past.workflow.name} has {names}")


def _renamed(document: Document, recorded: WorkflowAdmitted) -> Document:
    """Submitting adds labels and annotations that no file has, so the recorded ones stay."""
    metadata = merged({"labels": recorded.labels, "annotations": recorded.annotations}, document.body.get("metadata"))
    identity = {"name": recorded.name, "namespace": recorded.namespace}
    return simulate.with_metadata(document, metadata | identity) if isinstance(metadata, dict) else document


def _notes(past: RecordedRun, run: SimulatedRun) -> Iterator[str]:
    if past.retry:
        yield f"It was retried or taken back at event {past.retry.seq}. This is one run, with each node's latest pod."
    if past.adoption:
        yield "It was adopted. The nodes that had ended by then stand as they were, whatever the edit."
    for entry in past.edits:
        if entry.time <= run.now:
            yield f"Replayed at its time: event {entry.seq}, {in_words(entry.event)}"
    if not past.workflow.errors:
        if past.workflow.spec.get("artifactRepositoryRef") != run.state.workflow.spec.get("artifactRepositoryRef"):
            yield "The new artifactRepositoryRef is not looked up. The recorded repository stands in for it."
        # A file seldom has the values that `argo submit -p` gave.
        yield from (f"Parameter {text}." for text in changes(_arguments(past.workflow), _arguments(run.state.workflow)))


def _arguments(workflow: WorkflowAdmitted) -> object:
    return to_plain({str(each.name): each.value for each in parse(workflow.spec, Spec).arguments.parameters})


def _comparison(
    recorded: State, run: SimulatedRun, parting: Divergence | None, changed: list[OutcomeChange], notes: list[str]
) -> Iterator[str]:
    yield f"Recorded: {headline(recorded, recorded.time)}"
    yield from simulate.listed(notes)
    yield ""
    if parting:
        yield from _parting(parting)
    else:
        yield "No divergence." if run.state.finished and recorded.finished else "No divergence, as far as is known."
    if changed:
        yield "\nNodes that would end otherwise:"
        yield from simulate.listed([f"{c.node}: {c.recorded or 'absent'} → {c.supposed or 'absent'}" for c in changed])
    if run.assumed:
        yield "\nAssumed, and not from the log:"
        yield from simulate.listed([f"{node}: {text}" for node, text in run.assumed.items()])
    yield ""


def _parting(parting: Divergence) -> Iterator[str]:
    yield f"It would diverge at {f'event {parting.seq}, ' if parting.seq else ''}{precise(parting.time)}:"
    for label, side in (("recorded", parting.recorded), ("would be", parting.supposed)):
        yield f"  {label}  {printable(side.decision) if side else 'nothing more'}"
        yield from (f"     after  {printable(reason)}" for reason in (side.because if side else ()))
    if parting.detail:
        yield f"  in which  {printable(parting.detail)}"
