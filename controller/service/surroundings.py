"""What all the workers of one process share."""

from collections.abc import Callable
from dataclasses import dataclass, field

from controller.service.beat import Beat
from controller.service.crashes import Crashes
from controller.service.listening import Listener
from controller.service.locking import Claims
from controller.service.memory_budget import MemoryBudget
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
    memory: MemoryBudget = field(default_factory=MemoryBudget)
    crashes: Crashes = field(default_factory=Crashes)
