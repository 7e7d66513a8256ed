"""Waiting longer after each failure."""

import random

import anyio

FIRST_DELAY = 0.1
LONGEST_DELAY = 10.0


def jittered(delay: float) -> float:
    """Between half of it and all of it, so that those who failed together do not come back together."""
    return delay * random.uniform(0.5, 1)


class Backoff:
    def __init__(self, longest: float | None = None) -> None:
        self._delay, self._longest = FIRST_DELAY, longest or LONGEST_DELAY

    def reset(self) -> None:
        self._delay = FIRST_DELAY

    async def wait(self, sooner: anyio.Event | None = None) -> None:
        delay, self._delay = self._delay, min(self._delay * 2, self._longest)
        with anyio.move_on_after(jittered(delay)):
            await (sooner.wait() if sooner else anyio.sleep_forever())
            self.reset()
