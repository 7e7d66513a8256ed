"""Which nodes `shutdown: Stop`, `shutdown: Terminate` the workflow's deadline and a daemon's failure apply to."""

from tiphys.controller.model.events.values import NodePosition
from tiphys.controller.model.names import EXIT_HOOK
from tiphys.controller.model.state.workflow import State

LOST_DAEMON_MESSAGE = "Stopped because"
DEADLINE_MESSAGE = "Step exceeded its deadline"


def shut_down(state: State, in_exit_handler: bool) -> bool:
    """Stop spares exit handlers. Terminate spares nothing."""
    return state.controls.shutdown == "Terminate" or (state.controls.shutdown == "Stop" and not in_exit_handler)


def out_of_time(state: State, in_exit_handler: bool) -> bool:
    return state.past_deadline and not in_exit_handler


def halted(state: State, in_exit_handler: bool) -> bool:
    """Whether a shutdown or the workflow's deadline applies to such a node."""
    return shut_down(state, in_exit_handler) or out_of_time(state, in_exit_handler)


def lost_daemon(state: State, position: NodePosition) -> str:
    """Why a node there may not run, if a daemon of an earlier step group has failed. As with Stop, exit hooks may."""
    while state.has_late_failure and position.hook != EXIT_HOOK and (parent := state.nodes.get(position.parent)):
        if (group := parent.failed_group) and group.culprits:
            return f"{LOST_DAEMON_MESSAGE} {group.culprits[0]} failed"
        position = parent.position
    return ""


def paused(state: State) -> bool:
    """`spec.suspend` gives way to a shutdown or a deadline, which would otherwise wait for a resume."""
    return state.controls.suspend and not halted(state, in_exit_handler=False)


def stopped_message(state: State) -> str:
    return f"Stopped with strategy '{state.controls.shutdown}'"


def deadline(state: State) -> int | None:
    seconds = state.controls.active_deadline_seconds
    return None if seconds is None or state.started is None else state.started + min(seconds, 1 << 32) * 1000
