"""Processes for replaying runs, which can be killed, so that a huge run or what-if costs only its own caller."""

import functools
import importlib
import os
import resource
from collections.abc import Callable, Sequence
from typing import TypeVar

import anyio
import anyio.to_process

from tiphys.controller.server.errors import TooLarge

PROCESSES = 2
MEMORY_BYTES = 1 << 30  # Of each.
_NICENESS = 10
_KEEP_SECONDS = 240.0  # anyio ends a process that has been idle for 300.

_Result = TypeVar("_Result")


class Workers:
    def __init__(self, limits_memory: bool) -> None:
        self._limiter = anyio.CapacityLimiter(PROCESSES)
        self._memory = MEMORY_BYTES if limits_memory else 0

    async def run(self, function: Callable[..., _Result], *arguments: object) -> _Result:
        """The function, its arguments, its result and its errors must be picklable."""
        call = functools.partial(_within_limits, self._memory, function, *arguments)
        try:
            return await anyio.to_process.run_sync(call, cancellable=True, limiter=self._limiter)
        except (MemoryError, anyio.BrokenWorkerProcess):
            raise TooLarge("this needs more memory than the server gives a request; use the command line") from None

    async def keep_ready(self, modules: Sequence[str]) -> None:
        """So that the first reader of the night does not wait for the imports."""
        while True:
            await self.run(_import, modules)
            await anyio.sleep(_KEEP_SECONDS)


def _within_limits(memory: int, function: Callable[..., _Result], *arguments: object) -> _Result:
    _limit_this_process(memory)
    return function(*arguments)


@functools.cache
def _limit_this_process(memory: int) -> None:
    os.nice(_NICENESS)
    if memory:
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))


def _import(modules: Sequence[str]) -> None:
    for name in modules:
        importlib.import_module(name)
