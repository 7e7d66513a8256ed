"""A concurrency limit that is shared out by namespace, so that one whose calls hang holds up no other."""

import contextlib
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

import anyio


@dataclass(slots=True)
class _Namespace:
    holders: int = 0
    waiting: deque[anyio.Event] = field(default_factory=deque)


class FairLimiter:
    """The namespaces that use it have equal shares of `total`, and each has at least `min_share`.

    A namespace never waits for another's slots. So when more come, the total is exceeded until the first give way.
    """

    def __init__(self, total: int, min_share: int = 2) -> None:
        self._total = total
        self._min_share = min_share
        self._namespaces: dict[str, _Namespace] = {}

    @contextlib.asynccontextmanager
    async def slot(self, namespace: str) -> AsyncIterator[None]:
        own = self._namespaces.setdefault(namespace, _Namespace())
        granted = anyio.Event()
        own.waiting.append(granted)
        try:
            self._grant(own)
            if not granted.is_set():
                await granted.wait()
            yield
        finally:
            if granted.is_set():
                own.holders -= 1
            else:
                own.waiting.remove(granted)
            self._grant(own)
            if not own.holders:
                del self._namespaces[namespace]

    def _grant(self, own: _Namespace) -> None:
        share = max(self._total // len(self._namespaces), self._min_share)
        while own.waiting and own.holders < share:
            own.holders += 1
            own.waiting.popleft().set()
