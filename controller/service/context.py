"""What all the workers of one process share."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tiphys.controller.service.isolation.crash_loop import Crashes
from tiphys.controller.service.isolation.memory_budget import MemoryBudget
from tiphys.controller.service.listener import Listener
from tiphys.controller.service.lock_manager import Claims
from tiphys.controller.service.runtime import Runtime
from tiphys.controller.service.workers.batch_tick import Beat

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
