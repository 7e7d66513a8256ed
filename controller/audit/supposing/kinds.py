"""Every kind of request that the virtual world answers."""

from typing import Any

from controller.audit.supposing.pods import Pods
from controller.audit.supposing.resources import Resources
from controller.audit.supposing.standins import StandIn
from controller.audit.supposing.suspensions import Suspensions
from controller.model.events import Decision, Event

STAND_INS: tuple[StandIn[Any], ...] = (Pods(), Resources(), Suspensions())


def stand_in_for(event: Event) -> StandIn[Any] | None:
    return next((each for each in STAND_INS if each.serves(event)), None) if isinstance(event, Decision) else None


def node_of(event: Event) -> str:
    return getattr(event, "node", "")
