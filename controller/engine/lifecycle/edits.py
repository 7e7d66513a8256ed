"""Applying edits to a running workflow, such as `argo stop`, `terminate`, `suspend` and `resume`, and its deadline."""

from tiphys.controller.engine.core import shutdown
from tiphys.controller.engine.core.context import DecisionContext, Stage
from tiphys.controller.engine.lifecycle.finish import conclude, finish_at_once, finish_workflow
from tiphys.controller.engine.lifecycle.launch import dequeue
from tiphys.controller.engine.nodes import create as nodes
from tiphys.controller.engine.pods import lifecycle as pods
from tiphys.controller.engine.policies import retry
from tiphys.controller.engine.templates import suspend
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW, NodePosition, Timer
from tiphys.controller.model.events.workflow import DeadlinePassed
from tiphys.controller.model.phases import WITH_POD, NodeType, Phase
from tiphys.controller.model.state.workflow import Node

_HALT_BATCH = 100  # Other workflows can run in between.


def on_edited(ctx: DecisionContext) -> None:
    state = ctx.state
    if state.ending:
        if state.controls.shutdown == "Terminate":  # The way out of an operation that never ends.
            finish_at_once(ctx, Rule.WORKFLOW_CLEARED_AWAY, state.ending.phase, state.ending.message)
    elif state.phase is not Phase.PENDING:
        check_deadline(ctx)
        _enforce(ctx)
    elif state.controls.shutdown:  # It never had its locks, so not even an exit handler may run.
        finish_at_once(ctx, Rule.WORKFLOW_NEVER_BEGAN, Phase.FAILED, shutdown.stopped_message(state))


def check_deadline(ctx: DecisionContext) -> None:
    deadline = shutdown.deadline(ctx.state)
    if deadline is None or ctx.state.past_deadline or ctx.state.ending:
        return
    if deadline > ctx.now:
        ctx.set_timer(Rule.WORKFLOW_DEADLINE, WORKFLOW, Timer.DEADLINE, deadline)
    else:
        ctx.emit_cause(Rule.WORKFLOW_DEADLINE, DeadlinePassed())
        _enforce(ctx)


def _enforce(ctx: DecisionContext) -> None:
    """Apply the controls to every unfinished node.

    It visits them all, so it runs only on an edit or at the deadline.
    """
    state = ctx.state
    if shutdown.halted(state, in_exit_handler=False):
        _halt_from(ctx, list(state.open_nodes.values()), 0)
        if state.queued.get(state.workflow.name) == WORKFLOW and not state.root:
            _fail_unstarted_root(ctx)
        elif not state.knows(state.workflow.name) and state.operations:  # It is still being set up.
            finish_workflow(ctx, Rule.WORKFLOW_NEVER_BEGAN, Phase.FAILED, _halted_message(ctx))
    for limiter in state.queues:
        ctx.schedule(Stage.DEQUEUE, dequeue, limiter)
    ctx.schedule(Stage.CONCLUDE, conclude)


def halt_later_groups(ctx: DecisionContext, steps: Node) -> None:
    """A step group has failed by its daemon. The steps that are still running might wait for that for ever."""
    within = [steps]
    for node in within:  # It grows.
        within += (each for member in node.members for each in (member, *member.hooks) if not each.finished)
    _halt_from(ctx, within, 0)
    for limiter in (*(node.name for node in within), WORKFLOW):
        if limiter in ctx.state.queues:
            ctx.schedule(Stage.DEQUEUE, dequeue, limiter)


def _fail_unstarted_root(ctx: DecisionContext) -> None:
    """It was submitted suspended, and never resumed. It still gets a root, for its exit handler to follow."""
    state = ctx.state
    message = _halted_message(ctx)
    root = state.workflow.name
    template = state.queues[WORKFLOW][root].template
    nodes.skip(ctx, Rule.WORKFLOW_NEVER_BEGAN, root, NodePosition(), template, Phase.FAILED, message)


def _halted_message(ctx: DecisionContext) -> str:
    return shutdown.stopped_message(ctx.state) if ctx.state.controls.shutdown else shutdown.DEADLINE_MESSAGE


def _halt_from(ctx: DecisionContext, were_open: list[Node], first: int) -> None:
    if (rest := first + _HALT_BATCH) < len(were_open):
        ctx.schedule(Stage.HALT, _halt_from, were_open, rest)
    for node in were_open[first:rest]:
        if not node.finished:
            _halt(ctx, node)


def _halt(ctx: DecisionContext, node: Node) -> None:
    if node.type in WITH_POD or node.waits_for_lock:
        pods.halt(ctx, node)
    elif node.type is NodeType.SUSPEND:
        suspend.halt(ctx, node)
    elif Timer.BACKOFF in ctx.state.timers.get(node.name, ()):
        retry.conclude(ctx, node)
