"""How crowded the line to the API server is, so that work which can wait gives way to work in hand."""

import math
import time

import anyio

CROWD = 16  # Calls under way. One workflow's own pods never make so many.
LEAST_SHARE = 6  # Fewer calls than this are no sign of a crowd, however many replicas there are.
BUSY_SECONDS = 1.0
# New work waits for no more calls than this, so it has a share of the line however much else there is.
CALLS_A_TURN = 100
LONGEST_WAIT = 1.0  # The crowd may be of calls that hang, as on one namespace's webhook.
POLL_SECONDS = 0.01


class Crowding:
    """Enter it for the length of each call."""

    def __init__(self) -> None:
        self._under_way, self._ended, self._crowded_at = 0, 0, -math.inf
        self._turns = anyio.Lock(fast_acquire=True)
        self._share = CROWD

    def divide_among(self, replicas: int) -> None:
        """They have one API server, so each sees only its share of a crowd."""
        self._share = max(CROWD // replicas, LEAST_SHARE)

    def __enter__(self) -> None:
        self._under_way += 1

    def __exit__(self, *_: object) -> None:
        if self._under_way >= self._share:
            self._crowded_at = time.monotonic()
        self._under_way -= 1
        self._ended += 1

    @property
    def is_busy(self) -> bool:
        """Whether there is a crowd, or was just now."""
        return self._under_way >= self._share or time.monotonic() - self._crowded_at < BUSY_SECONDS

    async def room(self) -> None:
        """Return when there is room for new work, to one caller at a time."""
        async with self._turns:
            enough = self._ended + CALLS_A_TURN
            with anyio.move_on_after(LONGEST_WAIT):
                while self._under_way >= CROWD and self._ended < enough:
                    await anyio.sleep(POLL_SECONDS)
