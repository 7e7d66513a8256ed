"""The interface of a fake that answers one kind of node request: for a pod, a resource or a resume.

To add a kind, subclass `Fake`, list it in `simulator.py`, and make `is_node_request` accept its decision.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from tiphys.controller.audit.whatif.outcomes import AssumedOutcome
from tiphys.controller.audit.whatif.recorded_run import RecordedRequest
from tiphys.controller.audit.whatif.scheduled_event import ScheduledEvent
from tiphys.controller.engine.scope.scope import Scope
from tiphys.controller.model.events.workflow import Decision, Observation
from tiphys.controller.model.spec.workflow import Template
from tiphys.controller.model.state.workflow import Node, State

Request = TypeVar("Request", bound=Decision)


@dataclass(frozen=True)
class RequestContext(Generic[Request]):
    """A request of the simulated run, with all that a fake needs to answer it."""

    request: Request
    time: int
    node: Node
    state: State
    template: Template
    scope: Scope
    recorded_keys: dict[str, str]  # For each artifact of a pod that the log answered, the key that it had there.


class Fake(ABC, Generic[Request]):
    """Says what would be observed after one kind of request. It keeps no state, and its observations name a node."""

    default_outcome: AssumedOutcome | None = AssumedOutcome()  # What `tiphys simulate` takes with no assumption.

    @abstractmethod
    def from_log(
        self, context: RequestContext[Request], recorded: RecordedRequest, end: int
    ) -> Iterator[ScheduledEvent]:
        """The recorded observations that hold for this request too, and then a Gap. They are known until `end`."""

    @abstractmethod
    def from_outcome(
        self, context: RequestContext[Request], outcome: AssumedOutcome
    ) -> Iterator[tuple[int, Observation]]:
        """The remaining observations, each with its time since the request. Raises Gap if `outcome` says too little."""

    def is_preparatory(self, context: RequestContext[Request]) -> bool:
        """Whether it only prepares its node's real request, which is what an assumption is about."""
        return False

    def ends_by_itself(self, context: RequestContext[Request]) -> bool:
        """Whether a timer will end the node even if nothing is observed."""
        return False


def outcome_template(output_names: list[str], *other_keys: str) -> str:
    """An OUTCOME for `--assume`, with VALUE where the user is to fill something in."""
    keys = list(other_keys)
    if output_names:
        outputs = ", ".join(f"{name}: VALUE" for name in output_names)
        keys.append("outputs: {" + outputs + "}")
    return "{" + ", ".join(keys) + "}" if keys else "Succeeded"
