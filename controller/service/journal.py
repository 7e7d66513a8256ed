"""One workflow's stream in the log."""

import logging
from collections.abc import Sequence

from controller.model import codec
from controller.model.cron_state import CronState
from controller.model.events import Entry
from controller.model.state import State
from controller.model.summary import summary_of
from controller.service.backoff import Backoff
from controller.service.stalls import without_stalling
from store.errors import LogUnavailable
from store.records import Append, Record, Stream
from store.writing import Writer

logger = logging.getLogger(__name__)


class Journal:
    def __init__(self, writer: Writer, stream: Stream, version: int, head: bytes = b"") -> None:
        self._writer, self._stream, self._version, self._head = writer, stream, version, head

    @property
    def head(self) -> str:
        return f"{self._version}:{self._head.hex()}"

    async def append(self, entries: Sequence[Entry], state: State | CronState, close: bool = False) -> None:
        """Return once the entries are durable. While the log is locked or full, nothing goes ahead."""
        records = await without_stalling(len(entries), _records, entries)
        append = Append(self._stream, self._version, records, codec.to_json(summary_of(state)).decode(), close)
        backoff = Backoff()
        while True:
            try:
                self._head = await self._writer.append(append)
            except LogUnavailable as error:
                logger.warning("%s; %s/%s waits for it", error, self._stream.namespace, self._stream.name)
                await backoff.wait()
            else:
                self._version += len(records)
                return


def _records(entries: Sequence[Entry]) -> list[Record]:
    return [Record(e.seq, e.time, type(e.event).__name__, e.event.FORMAT, codec.encode(e.event)) for e in entries]
