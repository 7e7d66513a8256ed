"""The delays of an exponential backoff. The controller's `Backoff` adds jitter and the waiting."""

from collections.abc import Iterator


def doubling_delays(first: float, longest: float) -> Iterator[float]:
    """Endless: each is twice the one before, up to `longest`."""
    delay = first
    while True:
        yield delay
        delay = min(delay * 2, longest)
