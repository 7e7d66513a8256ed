"""Notes on the inputs and outputs of a node or the workflow: templates, parameters, artifacts, caches and PVCs."""

from collections.abc import Iterator

from tiphys.controller.audit.describe.phrases import describe_artifacts, describe_workflow_template
from tiphys.controller.audit.explain.decisions.narrate import decision_link, inferred_link, links_for
from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.run_index import RunIndex
from tiphys.controller.audit.explain.sentences import operations
from tiphys.controller.engine.scope.conditions import LEFT_EXPRESSION
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.operations import DeletePVC, OperationRequested
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.wording import MAX_NAMED, clipped, listed, sentence


def of_node(index: RunIndex, node: Node) -> Iterator[Link]:
    caller = node.caller.name
    yield from _workflow_template(index, node)
    yield from operations.read_for(index, caller)
    yield from (decision_link(index, entry) for entry in _input_changes(index, node)[-MAX_NAMED:])
    yield from operations.failures(index, caller)
    if node.caller.memo and not node.caller.memo.hit:
        yield from (decision_link(index, entry) for entry in index.all_of(caller, e.CacheConsulted)[:1])
    yield from (decision_link(index, entry) for entry in index.evaluations(node.name, LEFT_EXPRESSION)[:MAX_NAMED])
    yield from _artifacts(index, node)
    yield from _restarts(index, node)
    yield from _containers(index, node)
    if node.finished:
        yield from (decision_link(index, entry) for entry in index.all_of(node.name, e.NodeDaemoned)[-1:])


def of_workflow(index: RunIndex) -> Iterator[Link]:
    state = index.state
    yield from operations.failures(index, WORKFLOW)
    for entry in index.all_of(WORKFLOW, e.ParameterRead)[:MAX_NAMED]:
        yield decision_link(index, entry)
    yield from (decision_link(index, entry) for entry in index.all_of(WORKFLOW, e.CleanUpPlanned))
    if state.volume_claims and (outcome := index.outcome_of(WORKFLOW)) and not _requested_pvc_deletion(index):
        kept = listed(list(state.volume_claims.values()))
        yield inferred_link(outcome, WORKFLOW, f"Its PersistentVolumeClaims stay until the Workflow is deleted: {kept}")


def _input_changes(index: RunIndex, node: Node) -> list[e.Entry]:
    names = dict.fromkeys((node.caller.name, node.name))
    return [entry for name in names for entry in index.all_of(name, e.NodeInputsChanged)]


def _requested_pvc_deletion(index: RunIndex) -> bool:
    requests = index.all_of(WORKFLOW, OperationRequested)
    return any(isinstance(operations.requested_at(index, entry.seq), DeletePVC) for entry in requests)


def _workflow_template(index: RunIndex, node: Node) -> Iterator[Link]:
    """Only for a WorkflowTemplate that was read at admission. A later read is an operation, with its own note."""
    workflow_template = node.position.workflow_template
    if node.template and workflow_template in index.state.workflow.workflow_templates:
        source = describe_workflow_template(workflow_template)
        text = f"{index.label(node.name)} has the template {node.template} of {source}"
        admission = index.submission
        yield Link(admission.seq, admission.time, node.name, "observed", sentence(f"{text}, as it was at this time"))


def _artifacts(index: RunIndex, node: Node) -> Iterator[Link]:
    label = index.label(node.name)
    outcome = index.outcome_of(node.name)
    saved = node.outputs.artifacts if node.outputs else ()
    for entry, verb, given in ((index.start_of(node), "was given", node.artifacts), (outcome, "left", saved)):
        if entry and given:
            text = clipped(f"{label} {verb} {listed(describe_artifacts(given))}")
            yield Link(entry.seq, entry.time, node.name, "decided", sentence(text))


def _restarts(index: RunIndex, node: Node) -> Iterator[Link]:
    for entry in index.all_of(node.name, e.PodRequested)[1:][-MAX_NAMED:]:
        assert isinstance(entry.event, e.PodRequested)
        yield from links_for(index, index.entry_at(entry.event.cause))
        yield decision_link(index, entry)


def _containers(index: RunIndex, node: Node) -> Iterator[Link]:
    """The containers of a containerSet that failed or have not ended."""
    members = [each for each in node.members if each.type is NodeType.CONTAINER and (each.failed or not each.finished)]
    for member in members[:MAX_NAMED]:
        yield decision_link(index, index.latest(member.name, e.NodeChanged) or index.start_of(member))
