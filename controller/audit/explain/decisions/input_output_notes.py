"""Remarks on what a node or the workflow was given and left behind: templates, values, artifacts, caches, volumes."""

from collections.abc import Iterator

from tiphys.controller.audit.describe.parts import artifacts_in_words, workflow_template_in_words
from tiphys.controller.audit.explain.decisions.index import Chronicle
from tiphys.controller.audit.explain.decisions.narrate import decided, inferred, links_for
from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.sentences import operations
from tiphys.controller.audit.explain.sentences.wording import MOST_NAMED, clipped, listed, sentence
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.operations import DeletePVC, OperationRequested
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.state.workflow import Node


def of_node(chronicle: Chronicle, node: Node) -> Iterator[Link]:
    caller = node.caller.name
    yield from _workflow_template(chronicle, node)
    yield from operations.read_for(chronicle, caller)
    yield from operations.failures(chronicle, caller)
    if node.caller.memo and not node.caller.memo.hit:
        yield from (decided(chronicle, entry) for entry in chronicle.all_of(caller, e.CacheConsulted)[:1])
    yield from _artifacts(chronicle, node)
    yield from _restarts(chronicle, node)
    yield from _containers(chronicle, node)
    if node.finished:
        yield from (decided(chronicle, entry) for entry in chronicle.all_of(node.name, e.NodeDaemoned)[-1:])


def of_workflow(chronicle: Chronicle) -> Iterator[Link]:
    state = chronicle.state
    yield from operations.failures(chronicle, WORKFLOW)
    for entry in chronicle.all_of(WORKFLOW, e.ParameterRead)[:MOST_NAMED]:
        yield decided(chronicle, entry)
    yield from (decided(chronicle, entry) for entry in chronicle.all_of(WORKFLOW, e.CleanUpPlanned))
    if state.volume_claims and (outcome := chronicle.outcome(WORKFLOW)) and not _tried_to_delete_claims(chronicle):
        kept = listed(list(state.volume_claims.values()))
        yield inferred(outcome, WORKFLOW, f"Its PersistentVolumeClaims stay until the Workflow is deleted: {kept}")


def _tried_to_delete_claims(chronicle: Chronicle) -> bool:
    requests = chronicle.all_of(WORKFLOW, OperationRequested)
    return any(isinstance(operations.asked_at(chronicle, entry.seq), DeletePVC) for entry in requests)


def _workflow_template(chronicle: Chronicle, node: Node) -> Iterator[Link]:
    """One that was read later is told with the other answers."""
    workflow_template = node.position.workflow_template
    if node.template and workflow_template in chronicle.state.workflow.workflow_templates:
        source = workflow_template_in_words(workflow_template)
        text = f"{chronicle.label(node.name)} has the template {node.template} of {source}"
        admission = chronicle.edits[0][0]
        yield Link(admission.seq, admission.time, node.name, "observed", sentence(f"{text}, as it was at this time"))


def _artifacts(chronicle: Chronicle, node: Node) -> Iterator[Link]:
    label, outcome = chronicle.label(node.name), chronicle.outcome(node.name)
    saved = node.outputs.artifacts if node.outputs else ()
    for entry, verb, given in ((chronicle.start(node), "was given", node.artifacts), (outcome, "left", saved)):
        if entry and given:
            text = clipped(f"{label} {verb} {listed(artifacts_in_words(given))}")
            yield Link(entry.seq, entry.time, node.name, "decided", sentence(text))


def _restarts(chronicle: Chronicle, node: Node) -> Iterator[Link]:
    for entry in chronicle.all_of(node.name, e.PodRequested)[1:][-MOST_NAMED:]:
        assert isinstance(entry.event, e.PodRequested)
        yield from links_for(chronicle, chronicle.at(entry.event.cause))
        yield decided(chronicle, entry)


def _containers(chronicle: Chronicle, node: Node) -> Iterator[Link]:
    """The members of a set that went wrong, or are still to end."""
    members = [each for each in node.members if each.type is NodeType.CONTAINER and (each.failed or not each.finished)]
    for member in members[:MOST_NAMED]:
        yield decided(chronicle, chronicle.latest(member.name, e.NodeChanged) or chronicle.start(member))
