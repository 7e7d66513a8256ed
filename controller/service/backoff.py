"""Exponential backoff with jitter, for retrying whatever has failed."""

import random

import anyio

from tiphys.store.backoff import doubling_delays

FIRST_DELAY = 0.1
MAX_DELAY = 10.0


def jittered(delay: float) -> float:
    """Between half of it and all of it, so that those who failed together do not come back together."""
    return delay * random.uniform(0.5, 1)


class Backoff:
    """The delays between the attempts of one retry loop, in seconds. They double after each failure, until `reset`."""

    def __init__(self, longest: float | None = None, first: float | None = None) -> None:
        self._first = first
        self._longest = longest or MAX_DELAY
        self.reset()

    def reset(self) -> None:
        self._delays = doubling_delays(self._first or FIRST_DELAY, self._longest)

    def next_delay(self) -> float:
        return jittered(next(self._delays))

    async def wait(self, sooner: anyio.Event | None = None) -> None:
        """If `sooner` is set meanwhile, the wait ends and the delays start again from the first."""
        with anyio.move_on_after(self.next_delay()):
            await (sooner.wait() if sooner else anyio.sleep_forever())
            self.reset()
