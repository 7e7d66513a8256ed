"""Which streams a caller may see: by their rights, and only since the present namespace of that name was created."""

import asyncio
import sys
from collections.abc import Collection, Iterable, MutableMapping, Sequence
from datetime import datetime

from cachetools import TTLCache

from tiphys.controller.model.events.codec import UnreadableEvent, decode
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.names import CRON_ORIGIN
from tiphys.controller.model.times import time_of
from tiphys.controller.server.access.caller import EVERY_NAMESPACE, Age, Caller, Right
from tiphys.controller.server.scope.masking import Mask
from tiphys.store.index.interface import IndexRow
from tiphys.store.index.query import IndexQuery
from tiphys.store.interface import Reader, Span
from tiphys.store.namespace_ages import NamespaceAges
from tiphys.store.records import Stream

_CRON_RIGHTS = {Right.GET_WORKFLOWS: Right.GET_CRON_WORKFLOWS, Right.LIST_WORKFLOWS: Right.LIST_CRON_WORKFLOWS}
_BOUNDARY_SECONDS = 30.0  # SQLite may use the positions of removed streams again.


class Boundaries:
    """The position of the last stream from before a namespace was created. All callers share these."""

    def __init__(self) -> None:
        self._known: MutableMapping[tuple[str, int], int] = TTLCache(10_000, _BOUNDARY_SECONDS)

    async def of(self, reader: Reader, namespace: str, since: int) -> int:
        """Streams are in the order of their start, and all of an earlier namespace's come first."""
        if (known := self._known.get((namespace, since))) is not None:
            return known
        query = IndexQuery(namespaces=[namespace])
        newest = await reader.index.page(query, None, 1, newest_first=True)
        earlier, upper = 0, newest[0].position if newest else 0
        probe = 0  # In most namespaces the very first stream settles it.
        while earlier < upper:
            rows = await reader.index.page(query, probe, 1)
            if rows and rows[0].position <= upper and await _created(reader, rows[0]) < since:
                earlier = rows[0].position
            else:
                upper = probe
            probe = (earlier + upper) // 2
        # If every stream is earlier, so may be one that its controller has yet to log.
        if not newest or earlier < newest[0].position:
            self._known[namespace, since] = earlier
        return earlier


async def _created(reader: Reader, row: IndexRow) -> int:
    """By the API server's clock, which also dates the namespace. What cannot be read counts as earlier."""
    [rows] = await reader.stored_rows([Span(row.info.stream.key, 0, 1)])
    for time, kind, format, body, _ in rows:
        try:
            event = decode(kind, format, body)
            return time_of(datetime.fromisoformat(event.created)) if isinstance(event, WorkflowAdmitted) else time
        except (UnreadableEvent, ValueError):
            break
    return -sys.maxsize


class Visibility:
    """For one request."""

    def __init__(self, reader: Reader, caller: Caller, boundaries: Boundaries) -> None:
        self.caller = caller
        self._reader = reader
        self._boundaries = boundaries
        self._ages: NamespaceAges | None = None
        self._last_hidden: dict[tuple[Right, str], int] = {}

    async def sees_everything(self, right: Right) -> bool:
        """With that, the runs of namespaces that were deleted too."""
        return await self.caller.may(right, EVERY_NAMESPACE)

    async def namespaces(self, right: Right, among: Collection[str] | None = None) -> list[str]:
        """By default, of those in the log."""
        names = await self._reader.namespaces() if among is None else list(among)
        ask = self.caller.finds if among is None else self.caller.may
        allowed = await asyncio.gather(*(ask(right, name) for name in names))
        return [name for name, is_allowed in zip(names, allowed, strict=True) if is_allowed]

    async def age_of(self, namespace: str) -> Age:
        self._ages = self._ages or await self._reader.namespace_ages()
        return await self.caller.age_of(namespace, self._ages)

    async def last_hidden(self, right: Right, namespace: str) -> int:
        """Streams up to this position are an earlier namespace's, or may be."""
        if (right, namespace) not in self._last_hidden:
            since = 0 if await self.sees_everything(right) else (await self.age_of(namespace)).since
            self._last_hidden[right, namespace] = since and await self._boundaries.of(self._reader, namespace, since)
        return self._last_hidden[right, namespace]

    async def may_see(self, right: Right, stream: Stream) -> bool:
        """By rights alone. A Role may name single Workflows, but not for a listing."""
        name = stream.name if right is Right.GET_WORKFLOWS else ""
        needed = _CRON_RIGHTS[right] if stream.origin == CRON_ORIGIN else right
        return await self.caller.may(needed, stream.namespace, name)

    async def visible(self, right: Right, rows: Iterable[IndexRow]) -> list[IndexRow]:
        allowed: dict[tuple[str, str, str], bool] = {}
        found = []
        for row in rows:
            stream = row.info.stream
            key = stream.origin, stream.namespace, stream.name if right is Right.GET_WORKFLOWS else ""
            if key not in allowed:
                allowed[key] = await self.may_see(right, stream)
            if allowed[key] and row.position > await self.last_hidden(right, stream.namespace):
                found.append(row)
        return found

    async def visible_keys(self, right: Right, keys: Sequence[str]) -> set[str]:
        return {row.info.stream.key for row in await self.visible(right, await self._reader.index.rows_of(keys))}

    async def mask_for(self, stream: Stream) -> Mask:
        shows_output = await self.caller.may(Right.GET_LOGS, stream.namespace)
        return Mask(stream.namespace, shows_output, await self.sees_everything(Right.GET_WORKFLOWS))
