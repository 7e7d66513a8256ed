"""Phrases about what runs in a pod: HTTP requests, helper containers, outputs, containerSets and restarts."""

from tiphys.controller.audit.explain.run_index import RunIndex, node_of
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.pods import INIT, WAIT, PodRequest
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.wording import MAX_VALUE_LENGTH, PHASE_VERBS, clipped


def http_request(pod_request: PodRequest | None) -> str:
    sent = (pod_request and pod_request.helper_action and pod_request.helper_action.request) or {}
    return clipped(f"{sent.get('method') or 'GET'} {sent['url']}", MAX_VALUE_LENGTH) if "url" in sent else "its request"


def http_response(index: RunIndex, node: Node) -> str:
    collected = node.pod and node.pod.latest and node.pod.latest.collected
    answered = f"was answered with status {collected.status_code}" if collected else "was answered"
    if not index.evaluations(node.name, "http"):
        return answered
    return f"{answered}, and its successCondition was {'false' if node.failed else 'true'}"


def helper_container(pod_request: PodRequest | None, message: str) -> str:
    if pod_request and pod_request.inputs and message.startswith(INIT):
        return "the container that loads its input artifacts"
    if pod_request and pod_request.has_outputs and message.startswith(WAIT):
        return "the container that saves its outputs"
    return "a container that Tiphys adds"


def missing_output(node: Node, reason: str) -> str:
    collected = node.pod and node.pod.latest and node.pod.latest.collected
    problem = "an output could not be saved" if collected and collected.unsaved else "an output is missing"
    return f"{problem}: {reason}"


def dependencies(index: RunIndex, member: Node) -> list[Node]:
    return [index.state.nodes[name] for name in member.position.after if name != member.position.parent]


def container_status(index: RunIndex, member: Node, change: e.NodeChanged) -> str:
    """A member's container starts with the pod, and its command once its dependencies have succeeded."""
    before = dependencies(index, member)
    if change.phase is Phase.ERROR and (failed := [each.name for each in before if each.failed]):
        return f"never ran its command, because it depends on {index.labels(failed)}"
    if not member.finished and (unfinished := [each.name for each in before if not each.finished]):
        return f"is up, and its command waits for {index.labels(unfinished)}"
    pod = member.parent.pod.latest if member.parent and member.parent.pod else None
    exit = pod.exit_of(member.name.rpartition(".")[2]) if pod and member.failed else None
    return PHASE_VERBS[change.phase] + (f" with exit code {exit.code}" if exit and change.phase is member.phase else "")


def restart(index: RunIndex, entry: e.Entry) -> str:
    requests = index.all_of(node_of(entry.event), e.PodRequested)
    number = sum(each.seq < entry.seq and getattr(each.event, "rule", "") != Rule.POD_RECREATE for each in requests)
    return f"restart {number} of {index.state.workflow.settings.pod_restarts}"
