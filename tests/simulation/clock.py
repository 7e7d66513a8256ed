"""Virtual time: an event loop that skips to its next timer, and clocks that follow it."""

import asyncio
import contextlib
import selectors
import time
from unittest import mock

EPOCH = 1_800_000_000.0


class _Skipping(selectors.SelectSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "nothing is left that could wake the simulation"
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._skipping, self.skew = _Skipping(), 0.0
        super().__init__(self._skipping)

    def time(self):
        return self._skipping.now

    def wall(self):
        return EPOCH + self._skipping.now + self.skew


def run_virtually(coroutine):
    loop = VirtualLoop()
    clocks = mock.patch.multiple(time, monotonic=loop.time, time=loop.wall, time_ns=lambda: int(loop.wall() * 1e9))
    with clocks, contextlib.closing(loop):
        return loop.run_until_complete(coroutine)


def timestamp():
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time()))
