"""The workflow as a whole: its edits, its deadline and its end."""

from tiphys.controller.engine.core import shutdown
from tiphys.controller.engine.core.context import Stage, Turn
from tiphys.controller.engine.lifecycle.launch import dequeue
from tiphys.controller.engine.nodes import create as nodes
from tiphys.controller.engine.pods import daemons
from tiphys.controller.engine.pods import lifecycle as pods
from tiphys.controller.engine.policies import gc_and_volumes, metrics, retry
from tiphys.controller.engine.templates import suspend
from tiphys.controller.model.events.operations import ChoreRequested, CreateBudget, CreateClaim, DeleteClaim
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import WORKFLOW, Place, Timer
from tiphys.controller.model.events.workflow import DeadlinePassed, WorkflowEnding, WorkflowFinished
from tiphys.controller.model.names import EXIT_HOOK, hook_name
from tiphys.controller.model.phases import WITH_POD, NodeType, Phase
from tiphys.controller.model.state.workflow import Node, State

_HALTED_AT_ONCE = 100  # Other workflows get their turn in between.


def edited(turn: Turn) -> None:
    state = turn.state
    if state.ending:
        if state.controls.shutdown == "Terminate":  # The way out of a chore that never ends.
            _finished(turn, Rule.WORKFLOW_CLEARED_AWAY, state.ending.phase, state.ending.message)
    elif state.phase is not Phase.PENDING:
        watch_deadline(turn)
        _enforce(turn)
    elif state.controls.shutdown:  # It never had its locks, so not even an exit handler may run.
        _finished(turn, Rule.WORKFLOW_NEVER_BEGAN, Phase.FAILED, shutdown.stopped_message(state))


def watch_deadline(turn: Turn) -> None:
    deadline = shutdown.deadline(turn.state)
    if deadline is None or turn.state.past_deadline or turn.state.ending:
        return
    if deadline > turn.now:
        turn.set_timer(Rule.WORKFLOW_DEADLINE, WORKFLOW, Timer.DEADLINE, deadline)
    else:
        turn.because(Rule.WORKFLOW_DEADLINE, DeadlinePassed())
        _enforce(turn)


def _enforce(turn: Turn) -> None:
    """The one rule that visits every unfinished node: it runs only on an edit or at the deadline."""
    state = turn.state
    if shutdown.halted(state, in_exit_handler=False):
        _halt_from(turn, list(state.open_nodes.values()), 0)
        if state.queued.get(state.workflow.name) == WORKFLOW and not state.root:
            _never_begin(turn)
        elif not state.knows(state.workflow.name) and state.chores:  # It is still being set up.
            finish(turn, Rule.WORKFLOW_NEVER_BEGAN, Phase.FAILED, _halted_message(turn))
    for limiter in state.queues:
        turn.later(Stage.DEQUEUE, dequeue, limiter)
    turn.later(Stage.CONCLUDE, conclude)


def _never_begin(turn: Turn) -> None:
    """It was submitted suspended, and never resumed. It still gets a root, for its exit handler to follow."""
    state = turn.state
    message = _halted_message(turn)
    template = state.queues[WORKFLOW][state.workflow.name].template
    nodes.pass_over(turn, Rule.WORKFLOW_NEVER_BEGAN, state.workflow.name, Place(), template, Phase.FAILED, message)


def _halted_message(turn: Turn) -> str:
    return shutdown.stopped_message(turn.state) if turn.state.controls.shutdown else shutdown.DEADLINE_MESSAGE


def _halt_from(turn: Turn, were_open: list[Node], first: int) -> None:
    if (rest := first + _HALTED_AT_ONCE) < len(were_open):
        turn.later(Stage.HALT, _halt_from, were_open, rest)
    for node in were_open[first:rest]:
        if not node.finished:
            _halt(turn, node)


def _halt(turn: Turn, node: Node) -> None:
    if node.type in WITH_POD or node.stands_aside:
        pods.halt(turn, node)
    elif node.type is NodeType.SUSPEND:
        suspend.halt(turn, node)
    elif Timer.BACKOFF in turn.state.timers.get(node.name, ()):
        retry.conclude(turn, node)


def conclude(turn: Turn) -> None:
    """A workflow ends only when its root has, and every hook that it started."""
    state, root = turn.state, turn.state.root
    if state.ending and not _awaits_chores(state) and not state.finished:
        _finished(turn, Rule.WORKFLOW_CLEARED_AWAY, state.ending.phase, state.ending.message)
    if state.finished or state.ending or root is None or not root.settled or shutdown.paused(state):
        return
    if state.open_nodes:  # Daemons that no template encloses.
        daemons.stop_all(turn, [node for node in state.open_nodes.values() if node.parent is None])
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
    finish(turn, rule, phase, message)


def finish(turn: Turn, rule: Rule, phase: Phase, message: str) -> None:
    """Whatever becomes of the chores, the outcome stands."""
    chores = list(gc_and_volumes.to_clear_away(turn, phase))
    if chores or _awaits_chores(turn.state):
        turn.because(rule, WorkflowEnding(phase, message))
        for chore in chores:
            turn.emit(Rule.HOUSEKEEPING_CLEAR_AWAY, ChoreRequested(WORKFLOW, chore))
    else:
        _finished(turn, rule, phase, message)


def _awaits_chores(state: State) -> bool:
    """A halted workflow does not wait for its set-up, which a full quota could hold up for ever."""
    given_up = (CreateClaim, CreateBudget) if shutdown.halted(state, in_exit_handler=False) else ()
    return not all(isinstance(asked.chore, given_up) for asked in state.chores.values())


def claim_came_late(turn: Turn, claim: CreateClaim) -> None:
    assert turn.state.ending
    if gc_and_volumes.deletes_claims(turn, turn.state.ending.phase):
        turn.emit(Rule.HOUSEKEEPING_CLEAR_AWAY, ChoreRequested(WORKFLOW, DeleteClaim(claim.volume, claim.name)))
    conclude(turn)


def _finished(turn: Turn, rule: Rule, phase: Phase, message: str) -> None:
    metrics.of_workflow(turn, phase)
    gc_and_volumes.settle_finalizer(turn)
    gc_and_volumes.plan_clean_up(turn, phase)
    turn.emit(rule, WorkflowFinished(phase, message))


def let_go(turn: Turn) -> None:
    """Its nodes stay as they were last known. If it is still running, it is taken back from its status."""
    if not turn.state.finished:
        turn.emit(Rule.WORKFLOW_LOG_OUTDATED, WorkflowFinished(Phase.ERROR, "this log has missed a part of its run"))
