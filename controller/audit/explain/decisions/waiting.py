"""Why a node has not ended."""

from tiphys.controller.audit.describe.parts import operation_in_words
from tiphys.controller.audit.explain.decisions.index import Chronicle, is_awaited
from tiphys.controller.audit.explain.decisions.narrate import decided, inferred
from tiphys.controller.audit.explain.decisions.trace import Tracer
from tiphys.controller.audit.explain.explanation import Link
from tiphys.controller.audit.explain.sentences import locks
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.metrics import MetricEmitted, MetricRefused
from tiphys.controller.model.events.operations import OperationRequested
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.phases import WITH_POD, NodeType, Phase
from tiphys.controller.model.state.workflow import Node

_HOLDS_UP_A_STOP = (Rule.POD_STOP_REFUSED, Rule.POD_STOP_OVERDUE)


def awaited_by(chronicle: Chronicle, node: Node) -> list[str]:
    """What it waits for, oldest first: its members and their hooks or, once it has ended, its own hooks."""
    if not (node.unfinished_hooks if node.finished else node.unfinished):
        return []
    return chronicle.awaited.get(node.name, [])


def innermost(chronicle: Chronicle, node: Node) -> Node:
    while (awaited := awaited_by(chronicle, node)) and awaited[0] in chronicle.state.nodes:
        node = chronicle.state.nodes[awaited[0]]
    return node


def stuck_at(chronicle: Chronicle, name: str) -> str:
    """The innermost node, or the queued call that it waits for."""
    node = chronicle.state.nodes.get(name)
    return next(iter(awaited_by(chronicle, node)), name) if node else name


def wait_of(chronicle: Chronicle, tracer: Tracer, name: str) -> tuple[Link, ...]:
    """Down through whatever has been awaited longest, to the decision that it is stuck at."""
    links: list[Link] = []
    while (node := chronicle.state.nodes.get(name)) and (awaited := awaited_by(chronicle, node)):
        if node.type is not NodeType.STEP_GROUP or not links:
            links.append(_waits_for(chronicle, node, awaited))
        name = awaited[0]
    return (*links, *_own_wait(chronicle, tracer, name))


def _waits_for(chronicle: Chronicle, node: Node, awaited: list[str]) -> Link:
    first = chronicle.state.nodes.get(awaited[0])
    if first and first.type is NodeType.STEP_GROUP:
        awaited = awaited_by(chronicle, first) or awaited
    waits = "has ended, but what follows it waits for its hook" if node.finished else "is waiting for"
    text = f"{chronicle.label(node.name)} {waits} {chronicle.labels(awaited)}"
    return inferred(chronicle.outcome(node.name) or chronicle.start(node), node.name, text)


def _own_wait(chronicle: Chronicle, tracer: Tracer, name: str) -> tuple[Link, ...]:
    if locked_out := locks.waiting(chronicle, name):
        return (locked_out,)
    node, decisions = chronicle.state.nodes.get(name), chronicle.all_of(name, e.Decision)
    latest = next(entry for entry in reversed(decisions) if not _is_aside(entry.event))
    if node and node.type is NodeType.SUSPEND and not node.waits_for_lock:
        start = chronicle.start(node)
        text = f"{chronicle.label(name)} is a suspend step, and is waiting for `argo resume`"
        return (inferred(start, name, text), *tracer.chain(chronicle, latest)[latest is start :])
    if node and node.pod and node.pod.verdict and (stop := chronicle.latest(name, e.PodStopRequested)):
        text = f"{chronicle.label(name)} will end as {node.pod.verdict.phase} once its pod has stopped"
        trouble = tracer.chain(chronicle, latest) if getattr(latest.event, "rule", "") in _HOLDS_UP_A_STOP else ()
        return (
            inferred(stop, name, text),
            *(link for link in trouble if link.seq > stop.seq),
            *tracer.chain(chronicle, stop),
        )
    if node and _is_unready_daemon(chronicle, node) and (seen := chronicle.latest(name, e.PodObserved)):
        text = f"{chronicle.label(name)} is a daemon, and is waiting for all its containers to be ready"
        return (inferred(seen, name, text), *tracer.chain(chronicle, seen))
    if node and node.type is NodeType.CONTAINER and node.phase is Phase.PENDING:
        return (decided(chronicle, latest), *_own_wait(chronicle, tracer, node.position.parent))
    if isinstance(latest.event, OperationRequested):
        text = f"{chronicle.label(name)} is waiting to {operation_in_words(latest.event.operation)}"
        return (inferred(latest, name, text), *tracer.chain(chronicle, latest)[1:])
    if isinstance(latest.event, e.PodRequested) and not latest.event.adopted:
        text = f"{chronicle.label(name)} asked for pod {latest.event.name}, which has not been seen to start"
        if (seen := chronicle.latest(name, e.PodObserved)) and seen.seq > latest.seq:
            return (inferred(latest, name, text), *tracer.chain(chronicle, seen))
        return (inferred(latest, name, text), *tracer.chain(chronicle, latest)[not latest.event.replaces :])
    chain = tracer.chain(chronicle, latest)
    if isinstance(latest.event, e.CallQueued) and (holders := _holders(chronicle, latest.event.limiter)):
        return (chain[0], inferred(latest, name, f"The places are taken by {chronicle.labels(holders)}"), *chain[1:])
    return chain


def _is_unready_daemon(chronicle: Chronicle, node: Node) -> bool:
    is_up = node.pod and node.pod.latest and node.pod.latest.phase == "Running"
    return bool(
        is_up and node.ip is None and (pod_request := chronicle.pod_request_of(node.name)) and pod_request.daemon
    )


def _holders(chronicle: Chronicle, limiter: str) -> list[str]:
    running = [node for node in chronicle.state.open_nodes.values() if is_awaited(node)]
    if limiter == WORKFLOW:
        pods = [node.name for node in running if node.type in WITH_POD and not node.waits_for_lock]
        return [] if chronicle.state.controls.suspend else pods
    return [node.name for node in running if node.position.boundary == limiter and node.slots]


def _is_aside(event: e.Event) -> bool:
    return isinstance(event, e.TimerSet | e.ConditionEvaluated | MetricEmitted | MetricRefused)
