"""Ending a whole workflow in Error, with no hooks and no other rule, since the rules may be what is broken.

Its pods are stopped. The nodes that enclose them, and the workflow, keep their locks until the last one has.
"""

from collections.abc import Iterator

from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.pods import stop as pod_stop
from tiphys.controller.engine.policies import garbage_collection
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.wording import clipped, sentence


def reason_to_abandon(observation: e.Observation) -> tuple[Rule, str] | None:
    """The rule and the message, if the workflow cannot go on after this."""
    match observation:
        case e.WorkflowDeleted():
            rule, message = Rule.WORKFLOW_DELETED, "workflow deleted"
        case e.WorkflowForbidden():
            rule, message = Rule.WORKFLOW_FORBIDDEN, observation.message
        case e.StatusRefused():
            rule, message = Rule.WORKFLOW_STATUS_REFUSED, observation.message
        case _:
            return None
    return rule, message


def abandon(ctx: DecisionContext, rule: Rule, message: str) -> Iterator[None]:
    """Stop every node. There may be a great many, so it pauses between them."""
    state = ctx.state
    ctx.abandoning = True
    if state.finished:
        return
    if not state.is_abandoned and any(pod_stop.may_be_running(ctx, node) for node in state.open_nodes.values()):
        ctx.emit(rule, e.WorkflowEnding(Phase.ERROR, message, abandoned=True))
    for call in [call for queue in state.queues.values() for call in queue.values()]:
        ctx.emit(rule, e.CallDropped(call.node, call.position.parent))
        yield
    enclosing = set[Node]()
    for node in reversed(list(state.open_nodes.values())):
        if not (node.finished or node in enclosing or node.type is NodeType.CONTAINER):
            pod_stop.stop(ctx, rule, node, Phase.ERROR, message)
            parent = None if node.finished else node.parent
            while parent and parent not in enclosing:
                enclosing.add(parent)
                parent = parent.parent
            yield
    if not state.stopping:
        yield from finish(ctx, rule, message)


def on_observation(ctx: DecisionContext, observation: e.Observation) -> Iterator[None]:
    """All that an abandoned workflow still decides: it follows its pods until they have stopped."""
    state = ctx.state
    ctx.abandoning = True
    assert state.ending
    match observation:
        case e.PodObserved(name) | e.PodGone(name):
            pod_stop.on_observed(ctx, state.nodes[name])
        case e.PodStopRefused(name):
            pod_stop.on_refused(ctx, state.nodes[name], observation)
        case e.TimerFired(name) if name in state.stopping:
            pod_stop.on_timer(ctx, state.nodes[name])
    if not state.stopping:
        ctx.cause = state.ending.cause
        yield from finish(ctx, Rule(state.ending.rule), state.ending.message)


def finish(ctx: DecisionContext, rule: Rule, message: str) -> Iterator[None]:
    """End the remaining nodes and the workflow, without waiting for any pod."""
    state = ctx.state
    for node in reversed(list(state.open_nodes.values())):
        if not node.finished:
            pod_stop.end_without_waiting(ctx, rule, node, Phase.ERROR, message)
            yield
    if not (state.deleted or state.clean_up):
        garbage_collection.plan_ttl(ctx, Phase.ERROR)
    root_cause = sentence(clipped(message)) if state.workflow.status_version > 2 else ""
    ctx.emit(rule, e.WorkflowFinished(Phase.ERROR, message, root_cause))
