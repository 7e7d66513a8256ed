"""Daemons: pods that let the next steps start once they are ready, and run until their template ends."""

from controller.engine import pods
from controller.engine.turn import Turn
from controller.model.events import CallDropped
from controller.model.phases import Phase
from controller.model.state import Node


def stop_all(turn: Turn, daemons: list[Node]) -> None:
    for daemon in daemons:
        if (attempt := f"{daemon.name}({len(daemon.members)})") in turn.state.queued:
            turn.emit("daemon.done", CallDropped(attempt, daemon.name))
        for node in [*daemon.members[-1:], daemon]:
            if not node.finished:
                pods.stop(turn, "daemon.done", node, Phase.SUCCEEDED, "")
