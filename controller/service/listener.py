"""Following what the workers do, as metrics and Kubernetes Events must, with no say in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tiphys.controller.model.events.workflow import Entry
from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.isolation.error_boundary import error_boundary


@dataclass(frozen=True, slots=True)
class Commit:
    """Entries that have just become durable. The state holds them, and nothing later."""

    state: State
    entries: Sequence[Entry]
    waited: float  # Seconds that the oldest of its observations lay in the inbox.
    decided: float  # Seconds spent in the engine.
    written: float  # Seconds spent on the append.


class Listener:
    """Is called on the workers' own tasks, so each call must be quick. Every method does nothing by default."""

    def resumed(self, state: State) -> None:
        """An earlier process left this workflow open."""

    def committed(self, commit: Commit) -> None:
        pass

    def closed(self, state: State) -> None:
        """Its worker has ended."""

    def effect_failed(self, effect: str, transient: bool) -> None:
        """`effect` is a method of `Runtime`."""

    def status_refused(self, state: State, message: str) -> None:
        """No status at all can be written, so its users must learn why in some other way."""


class Listeners(Listener):
    """One that raises costs neither the others nor the workflow anything."""

    def __init__(self, *listeners: Listener) -> None:
        self.all = list(listeners)

    def _notify_all(self, call: Callable[[Listener], None]) -> None:
        for listener in self.all:
            with error_boundary(type(listener).__name__):
                call(listener)

    def resumed(self, state: State) -> None:
        self._notify_all(lambda listener: listener.resumed(state))

    def committed(self, commit: Commit) -> None:
        self._notify_all(lambda listener: listener.committed(commit))

    def closed(self, state: State) -> None:
        self._notify_all(lambda listener: listener.closed(state))

    def effect_failed(self, effect: str, transient: bool) -> None:
        self._notify_all(lambda listener: listener.effect_failed(effect, transient))

    def status_refused(self, state: State, message: str) -> None:
        self._notify_all(lambda listener: listener.status_refused(state, message))
