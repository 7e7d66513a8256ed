"""Hearing what the workers do, as metrics and Kubernetes Events must, with no say in it."""

from collections.abc import Sequence
from dataclasses import dataclass

from controller.model.events import Entry
from controller.model.state import State


@dataclass(frozen=True, slots=True)
class Commit:
    """Entries that have just become durable. The state holds them, and nothing later."""

    state: State
    entries: Sequence[Entry]
    waited: float  # Seconds that the oldest of its observations lay in the inbox.
    decided: float
    written: float


class Listener:
    """Each call must be quick, and must not raise."""

    def resumed(self, state: State) -> None:
        """An earlier process left this workflow open."""

    def committed(self, commit: Commit) -> None:
        pass

    def closed(self, state: State) -> None:
        """Its worker has ended."""

    def effect_failed(self, effect: str, transient: bool) -> None:
        """`effect` is a method of `Runtime`."""


class Listeners(Listener):
    def __init__(self, *listeners: Listener) -> None:
        self.all = list(listeners)

    def resumed(self, state: State) -> None:
        for listener in self.all:
            listener.resumed(state)

    def committed(self, commit: Commit) -> None:
        for listener in self.all:
            listener.committed(commit)

    def closed(self, state: State) -> None:
        for listener in self.all:
            listener.closed(state)

    def effect_failed(self, effect: str, transient: bool) -> None:
        for listener in self.all:
            listener.effect_failed(effect, transient)
