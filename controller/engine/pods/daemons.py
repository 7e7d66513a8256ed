"""Daemons: pods that let the next steps start once they are ready, and run until their template ends."""

from tiphys.controller.engine.core import shutdown
from tiphys.controller.engine.core.context import Turn
from tiphys.controller.engine.pods import stop as pod_stop
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.events.values import Timer
from tiphys.controller.model.events.workflow import CallDropped
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.state.workflow import Node


def stop_all(turn: Turn, daemons: list[Node]) -> None:
    for daemon in daemons:
        if daemon.finished:
            continue
        if daemon.type is NodeType.RETRY:
            _stop_attempts(turn, daemon)
        else:
            pod_stop.stop(turn, Rule.DAEMON_DONE, daemon, Phase.SUCCEEDED, "")


def _stop_attempts(turn: Turn, daemon: Node) -> None:
    """It ends after its attempt, and does not succeed over one that was being stopped as a failure."""
    if (queued := f"{daemon.name}({len(daemon.members)})") in turn.state.queued:
        turn.emit(Rule.DAEMON_DONE, CallDropped(queued, daemon.name))
    if not (last := daemon.members[-1]).finished:
        pod_stop.stop(turn, Rule.DAEMON_DONE, last, Phase.SUCCEEDED, "")
    if last.finished:
        is_between_attempts = daemon.dropped or Timer.BACKOFF in turn.state.timers.get(daemon.name, ())
        is_failure = last.pod and last.pod.verdict and not is_between_attempts
        turn.change(Rule.DAEMON_DONE, daemon, *((last.phase, last.message) if is_failure else (Phase.SUCCEEDED, "")))


def is_dismissed(turn: Turn, node: Node) -> bool:
    """Whether it is a daemon that nothing needs any longer."""
    if node.ip is None:
        return False
    if node.boundary:
        return node.boundary.finished or _has_run_out(turn, node.boundary)
    return bool(turn.state.root and turn.state.root.settled and not shutdown.paused(turn.state))


def keep_open(turn: Turn, template: Node) -> bool:
    """A template ends ahead of its daemons, as in Argo, unless that could pass a lock on or start a retry."""
    if not (template.daemons and _has_run_out(turn, template) and pod_stop.holds_others_back(turn, template, True)):
        return False
    stop_all(turn, template.daemons)
    return not all(daemon.finished for daemon in template.daemons)


def _has_run_out(turn: Turn, template: Node) -> bool:
    if template.unfinished or template.type is NodeType.DAG:
        return not template.unfinished
    groups = turn.program.routine_of(template).template.steps or []
    return len(template.members) == len(groups) or template.members[-1].failed
