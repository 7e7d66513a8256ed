"""What the workers of one pool share."""

from collections.abc import Callable
from dataclasses import dataclass

from tiphys.controller.service.batch_tick import BatchTick
from tiphys.controller.service.isolation.crash_loop import CrashCounter
from tiphys.controller.service.isolation.memory_budget import MemoryBudget
from tiphys.controller.service.listener import Listener
from tiphys.controller.service.lock_manager import LockService
from tiphys.controller.service.runtime import Runtime

Clock = Callable[[], int]  # Milliseconds since the epoch.


@dataclass(frozen=True, slots=True)
class WorkerContext:
    """The dependencies of a `Worker`. `publish_interval` is the least time between two statuses, in seconds."""

    runtime: Runtime
    locks: LockService
    listener: Listener
    clock: Clock
    publish_interval: float
    batch_tick: BatchTick
    memory: MemoryBudget
    crashes: CrashCounter
