"""What all the workers of one process share."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tiphys.controller.service.isolation.crash_loop import CrashCounter
from tiphys.controller.service.isolation.memory_budget import MemoryBudget
from tiphys.controller.service.listener import Listener
from tiphys.controller.service.lock_manager import LockService
from tiphys.controller.service.runtime import Runtime
from tiphys.controller.service.workers.batch_tick import BatchTick

Clock = Callable[[], int]


@dataclass(frozen=True, slots=True)
class WorkerContext:
    runtime: Runtime
    locks: LockService
    listener: Listener
    clock: Clock
    publish_interval: float
    batch_tick: BatchTick = field(default_factory=BatchTick)
    memory: MemoryBudget = field(default_factory=MemoryBudget)
    crashes: CrashCounter = field(default_factory=CrashCounter)
