"""What stands in for the world, for one kind of request.

To add a kind, subclass `StandIn` and list it in `kinds.py`. Its observations must name their node.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from tiphys.controller.audit.whatif.outcomes import AssumedOutcome
from tiphys.controller.engine.scope.scope import Scope
from tiphys.controller.model.events.workflow import Decision, Entry, Observation
from tiphys.controller.model.spec.workflow import Template
from tiphys.controller.model.state.workflow import Node, State

Request = TypeVar("Request", bound=Decision)

# Of things that happen in the same millisecond, what was recorded comes first, in the log's order. Then come these.
IMAGINED, TIMERS, GAPS = (2**62 + rank for rank in range(3))


class Gap(Exception):
    """What becomes of a node from here on is not known."""

    def __init__(self, reason: str, outcome: str = "") -> None:
        self.reason, self.outcome = reason, outcome  # An OUTCOME that would settle it.


class ScheduledEvent(NamedTuple):
    time: int
    rank: int
    what: Observation | Gap


@dataclass
class Life:
    """A request in the log, and all that was observed of it."""

    request: Entry
    sightings: list[Entry] = field(default_factory=list)
    ended: int | None = None  # When its node did, after which nobody was looking.
    was_dismissed: bool = False  # A daemon that was still up when it was no longer needed.
    after_stop: list[Entry] | None = None  # What was seen while its node waited only for its outputs.
    keeps_clock: bool = True  # False once a manual retry has put runs from several times together.


@dataclass(frozen=True)
class Case(Generic[Request]):
    """A request of the supposed run."""

    request: Request
    time: int
    node: Node
    state: State
    template: Template
    scope: Scope
    recorded_keys: dict[str, str]  # For each artifact of a recalled pod, the key that it had in the log.


class Fake(ABC, Generic[Request]):
    noun: str
    usual: AssumedOutcome | None = AssumedOutcome()  # What a simulation takes for granted.

    @abstractmethod
    def serves(self, decision: Decision) -> bool: ...

    @abstractmethod
    def recall(self, case: Case[Request], life: Life, end: int) -> Iterator[ScheduledEvent]:
        """As much of a recorded life as holds for this request too, and then a Gap. The life is known until `end`."""

    @abstractmethod
    def imagine(self, case: Case[Request], outcome: AssumedOutcome) -> Iterator[tuple[int, Observation]]:
        """The rest of the life, with the time since the request. Raises Gap if the outcome leaves too much open."""

    def is_incidental(self, case: Case[Request]) -> bool:
        """Whether it only prepares its node's real request, which is what an assumption is about."""
        return False

    def ends_unaided(self, case: Case[Request]) -> bool:
        return False


def outputs_wanted(names: list[str], *others: str) -> str:
    """An OUTCOME with blanks to fill in."""
    outputs = [f"outputs: {{{', '.join(f'{name}: VALUE' for name in names)}}}"] if names else []
    return f"{{{', '.join([*others, *outputs])}}}" if others or outputs else "Succeeded"
