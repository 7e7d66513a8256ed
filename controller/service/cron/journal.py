"""A CronWorkflow's events in the log: a series of streams, so that retention can remove all but the latest."""

import copy
import logging

import msgspec

from tiphys.controller.model.events.codec import entries_of
from tiphys.controller.model.events.cron import CronClosed, CronOpened, CronRunGone, CronRunSeen
from tiphys.controller.model.events.workflow import Entry
from tiphys.controller.model.names import CRON_ORIGIN
from tiphys.controller.model.state.cron import CronState, evolve_cron, fold_cron
from tiphys.controller.model.status.summary import Summary
from tiphys.controller.model.times import SECOND
from tiphys.controller.service.log.quarantine import quarantine_stream
from tiphys.controller.service.metrics import tiphys as tiphys_metrics
from tiphys.controller.service.workers.journal import Journal
from tiphys.store.errors import LogCorrupt, LogUnavailable, StreamRemoved
from tiphys.store.interface import Reader, Writer
from tiphys.store.records import Stream

MAX_STREAM_EVENTS = 2000
MAX_STREAM_BYTES = 4 << 20
MAX_STREAM_AGE = 24 * 3600 * SECOND

logger = logging.getLogger(__name__)


class CronJournal:
    """Appends to one of a CronWorkflow's streams, and holds its state. `renewed` moves on to the next stream."""

    def __init__(self, writer: Writer, state: CronState, version: int) -> None:
        self.state = state
        self._writer = writer
        self._journal = Journal(writer, Stream(_key(state), CRON_ORIGIN, state.namespace, state.name), version)

    @classmethod
    async def begin(cls, writer: Writer, opening: CronOpened, now: int, is_essential: bool = False) -> "CronJournal":
        entries = [Entry(1, now, opening)]
        journal = cls(writer, fold_cron(entries), 0)
        await journal.append(entries, is_essential)
        return journal

    async def append(self, entries: list[Entry], is_essential: bool = False) -> None:
        """The state must hold them already."""
        await self._journal.append(entries, self.state, self.state.closed, is_essential)
        for entry in entries:
            tiphys_metrics.events_appended.add(entry.event.KIND)

    async def close(self, now: int, successor: "CronJournal | None" = None) -> None:
        event = CronClosed(_key(successor.state) if successor else "")
        entry = Entry(self.state.version + 1, max(now, self.state.time), event)
        evolve_cron(self.state, entry)
        await self.append([entry])

    async def renewed(self, now: int) -> "CronJournal":
        """Itself, or the next stream if this one is full. That opens first, so that a crash never leaves none open."""
        state = self.state
        is_small = state.version < MAX_STREAM_EVENTS and self._journal.appended < MAX_STREAM_BYTES
        if is_small and now - state.opened < MAX_STREAM_AGE:
            return self
        snapshot = copy.deepcopy(state.snapshot)
        opening = CronOpened(state.uid, state.namespace, state.name, state.definition, snapshot, _key(state))
        successor = await self.begin(self._writer, opening, max(now, state.time + 1), is_essential=True)
        await self.close(now, successor)
        return successor


def _key(state: CronState) -> str:
    return f"{state.uid}.{state.opened}"


async def resume_crons(reader: Reader, writer: Writer, now: int) -> dict[str, CronJournal]:
    """By the CronWorkflow's UID."""
    journals: dict[str, CronJournal] = {}
    for info in await reader.open_streams(CRON_ORIGIN):
        try:
            journal = CronJournal(writer, fold_cron(entries_of(await reader.read(info))), info.version)
        except LogUnavailable:
            raise
        except (LogCorrupt, StreamRemoved) as damage:
            await quarantine_stream(writer, info, damage)
            continue
        except Exception as error:
            logger.error("CronWorkflow %s goes on without its stream: %s", info.stream.full_name, error)
            continue
        if earlier := journals.get(journal.state.uid):
            await earlier.close(now, journal)
        journals[journal.state.uid] = journal
    return journals


async def run_outcome_in_log(reader: Reader, namespace: str, name: str) -> list[CronRunSeen | CronRunGone]:
    """Of a run that the cluster lacks. Every Workflow that ran here left a stream, so nothing means that it did not."""
    for info in reversed(await reader.named(name)):
        if info.stream.namespace == namespace and info.stream.origin != CRON_ORIGIN:
            try:
                summary = msgspec.json.decode(info.summary, type=Summary)
            except msgspec.DecodeError:  # It is damaged, and the stream shows only that the run did start.
                return [CronRunGone(name)]
            ended = [CronRunSeen(name, info.stream.key, summary.phase, summary.finished)] if summary.finished else []
            return [*ended, CronRunGone(name)]
    return [CronRunGone(name)] if await reader.last_removal(f"{namespace}/{name}") else []
