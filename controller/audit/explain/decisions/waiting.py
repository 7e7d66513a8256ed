"""What an unfinished node is waiting for."""

from tiphys.controller.audit.describe.phrases import describe_operation
from tiphys.controller.audit.explain.decisions.narrate import decision_link, inferred_link
from tiphys.controller.audit.explain.decisions.trace import Tracer
from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.run_index import RunIndex, is_awaited
from tiphys.controller.audit.explain.sentences import locks
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.metrics import MetricEmitted, MetricRefused
from tiphys.controller.model.events.operations import OperationRequested
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.phases import WITH_POD, NodeType, Phase
from tiphys.controller.model.state.workflow import Node

_STOP_DELAYED_RULES = (Rule.POD_STOP_REFUSED, Rule.POD_STOP_OVERDUE)


def awaited_by(index: RunIndex, node: Node) -> list[str]:
    """What it waits for, oldest first: its members and their hooks or, once it has ended, its own hooks."""
    if not (node.unfinished_hooks if node.finished else node.unfinished):
        return []
    return index.awaited.get(node.name, [])


def innermost(index: RunIndex, node: Node) -> Node:
    """Follows the oldest awaited node down, as far as one has started."""
    while (awaited := awaited_by(index, node)) and awaited[0] in index.state.nodes:
        node = index.state.nodes[awaited[0]]
    return node


def blocked_at(index: RunIndex, name: str) -> str:
    """The first queued step that the node waits for, or else the node itself."""
    node = index.state.nodes.get(name)
    return next(iter(awaited_by(index, node)), name) if node else name


def wait_chain(index: RunIndex, tracer: Tracer, name: str) -> tuple[Link, ...]:
    """The chain down through the oldest awaited nodes, to the decision that blocks the last of them."""
    links: list[Link] = []
    while (node := index.state.nodes.get(name)) and (awaited := awaited_by(index, node)):
        if node.type is not NodeType.STEP_GROUP or not links:
            links.append(_waits_for(index, node, awaited))
        name = awaited[0]
    return (*links, *_own_wait(index, tracer, name))


def _waits_for(index: RunIndex, node: Node, awaited: list[str]) -> Link:
    first = index.state.nodes.get(awaited[0])
    if first and first.type is NodeType.STEP_GROUP:
        awaited = awaited_by(index, first) or awaited
    waits = "has ended, but what follows it waits for its hook" if node.finished else "is waiting for"
    text = f"{index.label(node.name)} {waits} {index.labels(awaited)}"
    return inferred_link(index.outcome_of(node.name) or index.start_of(node), node.name, text)


def _own_wait(index: RunIndex, tracer: Tracer, name: str) -> tuple[Link, ...]:
    """A node that waits for no other node is explained by its latest decision."""
    if lock_wait := locks.waiting(index, name):
        return (lock_wait,)
    node = index.state.nodes.get(name)
    decisions = index.all_of(name, e.Decision)
    # A step whose sibling kept their group from starting has only its `when`.
    latest = next((entry for entry in reversed(decisions) if not _is_incidental(entry.event)), decisions[-1])
    if node and node.type is NodeType.SUSPEND and not node.waits_for_lock:
        start = index.start_of(node)
        text = f"{index.label(name)} is a suspend step, and is waiting for `argo resume`"
        chain = tracer.chain(index, latest)
        return (inferred_link(start, name, text), *(chain[1:] if latest is start else chain))
    if node and node.pod and node.pod.verdict and (stop := index.latest(name, e.PodStopRequested)):
        text = f"{index.label(name)} will end as {node.pod.verdict.phase} once its pod has stopped"
        is_delayed = getattr(latest.event, "rule", "") in _STOP_DELAYED_RULES
        delays = [link for link in tracer.chain(index, latest) if link.seq > stop.seq] if is_delayed else []
        return (inferred_link(stop, name, text), *delays, *tracer.chain(index, stop))
    if node and _is_unready_daemon(index, node) and (seen := index.latest(name, e.PodObserved)):
        text = f"{index.label(name)} is a daemon, and is waiting for all its containers to be ready"
        return (inferred_link(seen, name, text), *tracer.chain(index, seen))
    if node and node.type is NodeType.CONTAINER and node.phase is Phase.PENDING:
        return (decision_link(index, latest), *_own_wait(index, tracer, node.position.parent))
    if isinstance(latest.event, OperationRequested):
        text = f"{index.label(name)} is waiting to {describe_operation(latest.event.operation)}"
        return (inferred_link(latest, name, text), *tracer.chain(index, latest)[1:])
    if isinstance(latest.event, e.PodRequested) and not latest.event.adopted:
        text = f"{index.label(name)} asked for pod {latest.event.name}, which has not been seen to start"
        if (seen := index.latest(name, e.PodObserved)) and seen.seq > latest.seq:
            return (inferred_link(latest, name, text), *tracer.chain(index, seen))
        chain = tracer.chain(index, latest)
        return (inferred_link(latest, name, text), *(chain if latest.event.replaces else chain[1:]))
    chain = tracer.chain(index, latest)
    if isinstance(latest.event, e.CallQueued) and (holders := _holders(index, latest.event.limiter)):
        return (chain[0], inferred_link(latest, name, f"The places are taken by {index.labels(holders)}"), *chain[1:])
    return chain


def _is_unready_daemon(index: RunIndex, node: Node) -> bool:
    is_running = node.pod and node.pod.latest and node.pod.latest.phase == "Running"
    if not is_running or node.ip is not None:
        return False
    pod_request = index.pod_request_of(node.name)
    return bool(pod_request and pod_request.daemon)


def _holders(index: RunIndex, limiter: str) -> list[str]:
    """The nodes that hold the parallelism slots of a template, or of the workflow."""
    running = [node for node in index.state.open_nodes.values() if is_awaited(node)]
    if limiter == WORKFLOW:
        pods = [node.name for node in running if node.type in WITH_POD and not node.waits_for_lock]
        return [] if index.state.controls.suspend else pods
    return [node.name for node in running if node.position.boundary == limiter and node.slots]


def _is_incidental(event: e.Event) -> bool:
    return isinstance(event, e.TimerSet | e.ConditionEvaluated | MetricEmitted | MetricRefused)
