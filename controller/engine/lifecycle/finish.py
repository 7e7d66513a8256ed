"""The workflow as a whole: its edits, its deadline and its end."""

from tiphys.controller.engine.core import shutdown
from tiphys.controller.engine.core.context import DecisionContext, Stage
from tiphys.controller.engine.lifecycle.launch import dequeue
from tiphys.controller.engine.nodes import create as nodes
from tiphys.controller.engine.pods import daemons
from tiphys.controller.engine.pods import lifecycle as pods
from tiphys.controller.engine.policies import gc_and_volumes, metrics, retry
from tiphys.controller.engine.templates import suspend
from tiphys.controller.model.events.operations import CreatePDB, CreatePVC, DeletePVC, OperationRequested
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW, NodePosition, Timer
from tiphys.controller.model.events.workflow import DeadlinePassed, WorkflowEnding, WorkflowFinished
from tiphys.controller.model.names import EXIT_HOOK, hook_name
from tiphys.controller.model.phases import WITH_POD, NodeType, Phase
from tiphys.controller.model.state.workflow import Node, State

_HALTED_AT_ONCE = 100  # Other workflows get their turn in between.


def edited(ctx: DecisionContext) -> None:
    state = ctx.state
    if state.ending:
        if state.controls.shutdown == "Terminate":  # The way out of a chore that never ends.
            _finished(ctx, Rule.WORKFLOW_CLEARED_AWAY, state.ending.phase, state.ending.message)
    elif state.phase is not Phase.PENDING:
        watch_deadline(ctx)
        _enforce(ctx)
    elif state.controls.shutdown:  # It never had its locks, so not even an exit handler may run.
        _finished(ctx, Rule.WORKFLOW_NEVER_BEGAN, Phase.FAILED, shutdown.stopped_message(state))


def watch_deadline(ctx: DecisionContext) -> None:
    deadline = shutdown.deadline(ctx.state)
    if deadline is None or ctx.state.past_deadline or ctx.state.ending:
        return
    if deadline > ctx.now:
        ctx.set_timer(Rule.WORKFLOW_DEADLINE, WORKFLOW, Timer.DEADLINE, deadline)
    else:
        ctx.because(Rule.WORKFLOW_DEADLINE, DeadlinePassed())
        _enforce(ctx)


def _enforce(ctx: DecisionContext) -> None:
    """The one rule that visits every unfinished node: it runs only on an edit or at the deadline."""
    state = ctx.state
    if shutdown.halted(state, in_exit_handler=False):
        _halt_from(ctx, list(state.open_nodes.values()), 0)
        if state.queued.get(state.workflow.name) == WORKFLOW and not state.root:
            _never_begin(ctx)
        elif not state.knows(state.workflow.name) and state.operations:  # It is still being set up.
            finish(ctx, Rule.WORKFLOW_NEVER_BEGAN, Phase.FAILED, _halted_message(ctx))
    for limiter in state.queues:
        ctx.later(Stage.DEQUEUE, dequeue, limiter)
    ctx.later(Stage.CONCLUDE, conclude)


def _never_begin(ctx: DecisionContext) -> None:
    """It was submitted suspended, and never resumed. It still gets a root, for its exit handler to follow."""
    state = ctx.state
    message = _halted_message(ctx)
    template = state.queues[WORKFLOW][state.workflow.name].template
    nodes.pass_over(
        ctx, Rule.WORKFLOW_NEVER_BEGAN, state.workflow.name, NodePosition(), template, Phase.FAILED, message
    )


def _halted_message(ctx: DecisionContext) -> str:
    return shutdown.stopped_message(ctx.state) if ctx.state.controls.shutdown else shutdown.DEADLINE_MESSAGE


def _halt_from(ctx: DecisionContext, were_open: list[Node], first: int) -> None:
    if (rest := first + _HALTED_AT_ONCE) < len(were_open):
        ctx.later(Stage.HALT, _halt_from, were_open, rest)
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


def conclude(ctx: DecisionContext) -> None:
    """A workflow ends only when its root has, and every hook that it started."""
    state, root = ctx.state, ctx.state.root
    if state.ending and not _awaits_operations(state) and not state.finished:
        _finished(ctx, Rule.WORKFLOW_CLEARED_AWAY, state.ending.phase, state.ending.message)
    if state.finished or state.ending or root is None or not root.settled or shutdown.paused(state):
        return
    if state.open_nodes:  # Daemons that no template encloses.
        daemons.stop_all(ctx, [node for node in state.open_nodes.values() if node.parent is None])
        return
    exit_handler = state.nodes.get(hook_name(root.name, EXIT_HOOK))
    if root.failed and state.controls.shutdown:
        rule, phase, message = Rule.WORKFLOW_SHUT_DOWN, root.phase, shutdown.stopped_message(state)
    elif nodes.could_not_start(root):
        rule, phase, message = (
            Rule.WORKFLOW_ROOT_FAILED,
            root.phase,
            f"error in entry template execution: {root.message}",
        )
    elif root.failed:
        rule, phase, message = Rule.WORKFLOW_ROOT_FAILED, root.phase, root.message
    elif broken := nodes.broken_hook([root]):
        rule, phase, message = Rule.WORKFLOW_HOOK_INVALID, Phase.ERROR, broken.message
    elif exit_handler and exit_handler.failed:
        rule, phase, message = Rule.WORKFLOW_EXIT_HANDLER_FAILED, exit_handler.phase, exit_handler.message
    else:
        rule, phase, message = Rule.WORKFLOW_SUCCEEDED, Phase.SUCCEEDED, ""
    finish(ctx, rule, phase, message)


def finish(ctx: DecisionContext, rule: Rule, phase: Phase, message: str) -> None:
    """Whatever becomes of the chores, the outcome stands."""
    operations = list(gc_and_volumes.to_clear_away(ctx, phase))
    if operations or _awaits_operations(ctx.state):
        ctx.because(rule, WorkflowEnding(phase, message))
        for operation in operations:
            ctx.emit(Rule.HOUSEKEEPING_CLEAR_AWAY, OperationRequested(WORKFLOW, operation))
    else:
        _finished(ctx, rule, phase, message)


def _awaits_operations(state: State) -> bool:
    """A halted workflow does not wait for its set-up, which a full quota could hold up for ever."""
    given_up = (CreatePVC, CreatePDB) if shutdown.halted(state, in_exit_handler=False) else ()
    return not all(isinstance(asked.operation, given_up) for asked in state.operations.values())


def claim_came_late(ctx: DecisionContext, claim: CreatePVC) -> None:
    assert ctx.state.ending
    if gc_and_volumes.deletes_claims(ctx, ctx.state.ending.phase):
        ctx.emit(Rule.HOUSEKEEPING_CLEAR_AWAY, OperationRequested(WORKFLOW, DeletePVC(claim.volume, claim.name)))
    conclude(ctx)


def _finished(ctx: DecisionContext, rule: Rule, phase: Phase, message: str) -> None:
    metrics.of_workflow(ctx, phase)
    gc_and_volumes.settle_finalizer(ctx)
    gc_and_volumes.plan_clean_up(ctx, phase)
    ctx.emit(rule, WorkflowFinished(phase, message))


def let_go(ctx: DecisionContext) -> None:
    """Its nodes stay as they were last known. If it is still running, it is taken back from its status."""
    if not ctx.state.finished:
        ctx.emit(Rule.WORKFLOW_LOG_OUTDATED, WorkflowFinished(Phase.ERROR, "this log has missed a part of its run"))
