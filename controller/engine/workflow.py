"""The workflow as a whole: its edits, its deadline and its end."""

from controller.engine import halting, metrics, nodes, pods, retry, suspend
from controller.engine.launching import dequeue
from controller.engine.turn import Stage, Turn
from controller.model.events import (
    WORKFLOW,
    CallDropped,
    DeadlinePassed,
    Place,
    Timer,
    WorkflowFinished,
)
from controller.model.names import EXIT_HOOK, hook_name
from controller.model.phases import NodeType, Phase
from controller.model.state import Node


def edited(turn: Turn) -> None:
    state = turn.state
    if state.phase is not Phase.PENDING:
        watch_deadline(turn)
        _enforce(turn)
    elif state.controls.shutdown:  # It never had its locks, so not even an exit handler may run.
        turn.emit("workflow.never-began", WorkflowFinished(Phase.FAILED, halting.stopped_message(state)))


def watch_deadline(turn: Turn) -> None:
    deadline = halting.deadline(turn.state)
    if deadline is None or turn.state.past_deadline:
        return
    if deadline > turn.now:
        turn.set_timer("workflow.deadline", WORKFLOW, Timer.DEADLINE, deadline)
    else:
        turn.because("workflow.deadline", DeadlinePassed())
        _enforce(turn)


def _enforce(turn: Turn) -> None:
    """The one rule that visits every unfinished node: it runs only on an edit or at the deadline."""
    state = turn.state
    if halting.halted(state, in_exit_handler=False):
        for node in list(state.open_nodes.values()):
            _halt(turn, node)
        if state.workflow.name in state.queued:
            _never_begin(turn)
    for limiter in state.queues:
        turn.later(Stage.DEQUEUE, dequeue, limiter)
    turn.later(Stage.CONCLUDE, conclude)


def _never_begin(turn: Turn) -> None:
    """It was submitted suspended, and never resumed. It still gets a root, for its exit handler to follow."""
    state = turn.state
    message = halting.stopped_message(state) if state.controls.shutdown else halting.DEADLINE_MESSAGE
    template = state.queues[WORKFLOW][state.workflow.name].template
    nodes.pass_over(turn, "workflow.never-began", state.workflow.name, Place(), template, Phase.FAILED, message)


def _halt(turn: Turn, node: Node) -> None:
    if node.type is NodeType.POD or node.stands_aside:
        pods.halt(turn, node)
    elif node.type is NodeType.SUSPEND:
        suspend.halt(turn, node)
    elif Timer.BACKOFF in turn.state.timers.get(node.name, ()):
        retry.conclude(turn, node)


def conclude(turn: Turn) -> None:
    """A workflow ends only when its root has, and every hook that it started."""
    state, root = turn.state, turn.state.root
    if state.finished or root is None or not root.settled or halting.paused(state):
        return
    exit_handler = state.nodes.get(hook_name(root.name, EXIT_HOOK))
    if root.failed and state.controls.shutdown:
        rule, phase, message = "workflow.shut-down", root.phase, halting.stopped_message(state)
    elif nodes.could_not_start(root):
        rule, phase, message = "workflow.root-failed", root.phase, f"error in entry template execution: {root.message}"
    elif root.failed:
        rule, phase, message = "workflow.root-failed", root.phase, root.message
    elif broken := nodes.broken_hook([root]):
        rule, phase, message = "workflow.hook-invalid", Phase.ERROR, broken.message
    elif exit_handler and exit_handler.failed:
        rule, phase, message = "workflow.exit-handler-failed", exit_handler.phase, exit_handler.message
    else:
        rule, phase, message = "workflow.succeeded", Phase.SUCCEEDED, ""
    metrics.of_workflow(turn, phase)
    turn.emit(rule, WorkflowFinished(phase, message))


def abandon(turn: Turn, rule: str, message: str) -> None:
    """End everything in Error, with no hooks and no other rule, since the rules may be what is broken."""
    state = turn.state
    for call in [call for queue in state.queues.values() for call in queue.values()]:
        turn.emit(rule, CallDropped(call.node, call.place.parent))
    for node in reversed(list(state.open_nodes.values())):
        pods.stop(turn, rule, node, Phase.ERROR, message)
    if not state.finished:
        turn.emit(rule, WorkflowFinished(Phase.ERROR, message))
