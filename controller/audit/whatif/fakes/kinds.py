"""Every kind of request that the virtual world answers."""

from typing import Any

from tiphys.controller.audit.whatif.fakes.base import Fake
from tiphys.controller.audit.whatif.fakes.pods import FakePods
from tiphys.controller.audit.whatif.fakes.resources import FakeResources
from tiphys.controller.audit.whatif.fakes.suspend import FakeSuspensions
from tiphys.controller.model.events.workflow import Decision, Event

STAND_INS: tuple[Fake[Any], ...] = (FakePods(), FakeResources(), FakeSuspensions())


def stand_in_for(event: Event) -> Fake[Any] | None:
    return next((each for each in STAND_INS if each.serves(event)), None) if isinstance(event, Decision) else None


def node_of(event: Event) -> str:
    return getattr(event, "node", "")
