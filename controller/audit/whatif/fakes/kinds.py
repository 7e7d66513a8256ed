"""Every kind of request that the virtual world answers."""

from typing import Any

from tiphys.controller.audit.whatif.fakes.base import StandIn
from tiphys.controller.audit.whatif.fakes.pods import Pods
from tiphys.controller.audit.whatif.fakes.resources import Resources
from tiphys.controller.audit.whatif.fakes.suspend import Suspensions
from tiphys.controller.model.events.workflow import Decision, Event

STAND_INS: tuple[StandIn[Any], ...] = (Pods(), Resources(), Suspensions())


def stand_in_for(event: Event) -> StandIn[Any] | None:
    return next((each for each in STAND_INS if each.serves(event)), None) if isinstance(event, Decision) else None


def node_of(event: Event) -> str:
    return getattr(event, "node", "")
