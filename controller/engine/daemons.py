"""Daemons: pods that let the next steps start once they are ready, and run until their template ends."""

from controller.engine import stopping
from controller.engine.turn import Turn
from controller.model.events import CallDropped
from controller.model.phases import Phase
from controller.model.state import Node


def stop_all(turn: Turn, daemons: list[Node]) -> None:
    for daemon in daemons:
        if (attempt := f"{daemon.name}({len(daemon.members)})") in turn.state.queued:
            turn.emit("daemon.done", CallDropped(attempt, daemon.name))
        for node in [*(last for last in daemon.members[-1:] if last.is_attempt), daemon]:
            if not node.finished:
                stopping.with_report(turn, "daemon.done", node, *_outcome(node))


def _outcome(node: Node) -> tuple[Phase, str]:
    """A Retry node does not succeed over an attempt that is being stopped as a failure."""
    last = node.members[-1] if node.members else None
    verdict = last.pod.verdict if last and last.pod and not last.finished else None
    return (verdict.phase, verdict.message) if verdict and verdict.phase else (Phase.SUCCEEDED, "")
