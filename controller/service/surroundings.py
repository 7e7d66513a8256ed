"""What all the workers of one process share."""

from collections.abc import Callable
from dataclasses import dataclass, field

from controller.service.beat import Beat
from controller.service.listening import Listener
from controller.service.locking import Claims
from controller.service.runtime import Runtime

Clock = Callable[[], int]


@dataclass(frozen=True, slots=True)
class Surroundings:
    runtime: Runtime
    locks: Claims
    listener: Listener
    clock: Clock
    publish_interval: float
    beat: Beat = field(default_factory=Beat)
