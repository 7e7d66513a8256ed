"""Sharing out the log's space by namespace.

Retention cannot remove a workflow that is running, or was closed within the last minute. What such workflows have
logged is their namespace's *usage*, and what all usage leaves of the log's limit is *spare*. A namespace may use only
so many times what is spare, so however many namespaces fill the log, there is always some for one that uses little.
"""

import math
import time
from collections import Counter

import anyio

from tiphys.controller.model.names import CRON_ORIGIN, RECORDER_ORIGIN
from tiphys.controller.service.backoff import MAX_DELAY
from tiphys.controller.service.metrics import tiphys as tiphys_metrics
from tiphys.store.capabilities import largest_log_in
from tiphys.store.errors import LogFull, LogUnavailable
from tiphys.store.interface import Backend, Reader, Usage, Writer
from tiphys.store.namespace_ages import NamespaceAges
from tiphys.store.records import Append, StreamInfo
from tiphys.store.retention import GRACE_SECONDS, RetentionPolicy

# Times what is spare. Alone, a namespace starts no workflow beyond half of the log, and cannot go past four fifths.
SHARE_TO_START = 1
SHARE_TO_RUN = 4
# Times the room that is left on the volume, so that those who use most are the first to wait for retention.
SHARE_OF_THE_VOLUME = 8
# A --max-log-size below this says to keep no history, and not to run no workflow.
MIN_LIMIT = 32 << 20
# By then, whatever was closed when the wait began can be removed.
MAX_WAIT_SECONDS = 2.0 * GRACE_SECONDS
# A smaller one waits for room on the volume however long it takes.
LARGE_APPEND = 4 << 20
# A larger end of a workflow waits for room too, though not for ever. It could fill the volume for everyone.
LARGE_FINAL_APPEND = 256 << 10
# A namespace is guaranteed an equal part of the limit, divided by this.
GUARANTEED_SHARE_DIVISOR = 10
MEASURE_SECONDS = 2.0
MEASURES_TO_FILL = 200  # Usage is measured sooner once the log has grown by the limit divided by this.

_EVENT_OVERHEAD_BYTES = 110
_NO_USAGE = Usage(0, 0)


class OverShare(Exception):
    """The append was not made, and waiting would not help. The message is fit to be a workflow's."""


class LogShares:
    """Admits, delays or refuses appends and new workflows, so that no namespace takes the log's space from another."""

    def __init__(self, log: Backend, reader: Reader, policy: RetentionPolicy) -> None:
        self._reader = reader
        self._log = log
        self._max_size = policy.max_size
        self._limit = math.inf
        # These three are finite only for a log on a local volume.
        self._room = math.inf  # Free on the volume, and in the database's free pages.
        self._room_to_commit = math.inf  # What the write-ahead log can use.
        self._capacity = math.inf  # The room, and what the log uses.
        self._usage: dict[str, Usage] = {}
        self._total = 0
        self._largest = "", 0  # The namespace with the most usage, and that.
        # Since the measurement began: the bytes of appends that have been made, and of those that are under way.
        self._added = Counter[str]()
        self._pending = Counter[str]()
        self._unmeasured = 0
        self._measured_at = -math.inf
        self._measuring = anyio.Lock(fast_acquire=True)
        self._waiting_since: dict[str, float] = {}  # By the stream's key.
        self._was_full_at = -math.inf  # When an append last had to wait for room on the volume.
        self._stalled_since: dict[str, float] = {}  # By the key of each stream that waits so.
        # For retention, which clears them: a commit met a full volume, and appends wait for so many more bytes.
        self.could_not_write = False
        self.room_wanted = 0.0

    @property
    def waits_for_room(self) -> bool:
        return time.monotonic() - self._was_full_at < 3 * MAX_DELAY

    @property
    def stalled_for(self) -> float:
        """How long the append that has waited longest for room on the volume has done so."""
        if not self.waits_for_room:
            self._stalled_since.clear()
        return time.monotonic() - min(self._stalled_since.values(), default=math.inf)

    def limited(self, writer: Writer) -> Writer:
        """The same writer, with each append held to its namespace's share."""
        return _LimitedWriter(writer, self)

    async def reason_to_wait(self, namespace: str, size: int, is_to_end: bool = False) -> str:
        """Why a new workflow with a spec of this size cannot start yet. If it can, it counts from now."""
        await self._measure_if_due()
        share = SHARE_TO_RUN if is_to_end else SHARE_TO_START
        usage = self._usage_of(namespace)
        lacks_volume = not is_to_end and self._dominates_the_volume(usage + size)
        if usage and (lacks_volume or self._is_over_share(namespace, size, share)):
            tiphys_metrics.log_share_refusals.add(namespace, "new workflow waits")
            return (
                f"Waiting for room in the controller's log: the running and just finished workflows of namespace "
                f"{namespace} have used up its share"
            )
        self._count(self._added, namespace, size)
        return ""

    async def append(self, writer: Writer, append: Append) -> bytes:
        """Raises `LogUnavailable` if the append has to wait, and `OverShare` if it cannot be made."""
        key = append.stream.key
        began = time.monotonic()
        try:
            head = await self._append(writer, append)
        except LogFull:
            self._stalled_since.setdefault(key, began)
            raise
        except OverShare:
            self._stalled_since.pop(key, None)
            raise
        self._stalled_since.pop(key, None)
        return head

    async def _append(self, writer: Writer, append: Append) -> bytes:
        namespace = append.stream.namespace
        size = append.size + len(append.records) * _EVENT_OVERHEAD_BYTES
        if not append.is_essential:
            await self._measure_if_due()
            if self._is_over_share(namespace, size) or self._lacks_room(self._usage_of(namespace), size):
                await self._measure(time.monotonic())  # Workflows may have ended since the last.
                self._check(append, size)
        elif size > LARGE_FINAL_APPEND and append.stream.origin != RECORDER_ORIGIN:
            await self._measure(time.monotonic())
            self._check_final_append(append, size)
        self._waiting_since.pop(append.stream.key, None)
        self._count(self._pending, namespace, size)
        try:
            head = await writer.append(append)
        except LogFull:
            self.could_not_write = True
            self._was_full_at = time.monotonic()
            raise
        finally:
            self._count(self._pending, namespace, -size)
        self._count(self._added, namespace, size)
        return head

    def _check(self, append: Append, size: int) -> None:
        if self._is_over_share(append.stream.namespace, size):
            self._check_share(append, size)
        usage = self._usage_of(append.stream.namespace)
        if self._log.file and self._lacks_room(usage, size):
            space = self._log.file.disk_space()
            largest_possible = max(self._room_to_commit, (space.total - space.database) / 3, LARGE_APPEND)
            # The recorder would wait with every namespace, so it does so only when there is no room for any.
            is_only_this = append.stream.origin == RECORDER_ORIGIN and not self._lacks_room(0, LARGE_APPEND // 16)
            if size <= largest_possible:
                self.room_wanted = max(self.room_wanted, self._room_missing(usage, size))
                self.could_not_write |= size > self._room_to_commit
            if size > largest_possible or is_only_this or self._waits_in_vain(append):
                raise self._refusal(append, f"the log's volume has no room for {_mib(size)} more of its events")
            self._was_full_at = time.monotonic()
            raise LogFull(f"cannot use the log {self._log}: its disk is full")

    def _check_final_append(self, append: Append, size: int) -> None:
        usage = self._usage_of(append.stream.namespace)
        now = time.monotonic()
        may_wait = now - self._waiting_since.setdefault(append.stream.key, now) < MAX_WAIT_SECONDS
        if may_wait and self._lacks_room(usage, size):
            self.room_wanted = max(self.room_wanted, self._room_missing(usage, size))
            self._was_full_at = now
            raise LogFull(f"cannot use the log {self._log}: its disk is full")

    def _dominates_the_volume(self, usage: int) -> bool:
        """Something else, such as a damaged log, may have left far less of the volume than the limit counts on."""
        return usage > max(self._capacity / 2, self._limit / 20)

    def _waits_in_vain(self, append: Append) -> bool:
        """Running workflows that take up the room themselves would wait for each other, even if terminated."""
        stream = append.stream
        now = time.monotonic()
        running = self._usage.get(stream.namespace, _NO_USAGE).running
        if stream.origin == CRON_ORIGIN or not self._dominates_the_volume(running):
            return False
        tiphys_metrics.log_share_refusals.add(stream.namespace, "workflow waits")
        return now - self._waiting_since.setdefault(stream.key, now) >= MAX_WAIT_SECONDS

    def _check_share(self, append: Append, size: int) -> None:
        """Running workflows cannot wait for each other, but they can for those that have just been closed."""
        stream = append.stream
        now = time.monotonic()
        usage = self._usage_of(stream.namespace) + size
        running = usage - self._usage.get(stream.namespace, _NO_USAGE).just_closed
        will_be_spare = self._spare(stream.namespace, size) + sum(each.just_closed for each in self._usage.values())
        will_fit = running <= SHARE_TO_RUN * will_be_spare
        if will_fit and not append.expected_version:  # At a start, every lock waits for an adoption's first append.
            return
        share = f"namespace {stream.namespace} has used up its share of the controller's log"
        has_waited = now - self._waiting_since.setdefault(stream.key, now)
        # A CronWorkflow has no end to come to, and the recorder cannot wait without holding up every namespace.
        will_fit &= stream.origin != RECORDER_ORIGIN
        if stream.origin == CRON_ORIGIN or (will_fit and has_waited < MAX_WAIT_SECONDS):
            tiphys_metrics.log_share_refusals.add(stream.namespace, "workflow waits")
            raise LogUnavailable(share)
        taken = f"its running and just finished workflows would take {_mib(usage)} of {_mib(self._limit)}"
        raise self._refusal(append, f"{share}: {taken}")

    def _refusal(self, append: Append, message: str) -> OverShare:
        self._waiting_since.pop(append.stream.key, None)
        tiphys_metrics.log_share_refusals.add(append.stream.namespace, "workflow fails")
        return OverShare(message)

    def _count(self, counters: Counter[str], namespace: str, size: int) -> None:
        counters[namespace] += size
        self._unmeasured += size
        if not counters[namespace]:
            del counters[namespace]

    def _usage_of(self, namespace: str) -> int:
        return sum(self._usage.get(namespace, _NO_USAGE)) + self._added[namespace] + self._pending[namespace]

    def _spare(self, namespace: str, size: int) -> float:
        """A namespace can get past any share, by ending its workflows or before an upgrade. No other pays for that."""
        largest, usage = self._largest
        excess = 0 if namespace == largest else max(usage - self._limit * SHARE_TO_RUN / (SHARE_TO_RUN + 1), 0)
        return self._limit - self._total - self._unmeasured - size + excess

    def _is_over_share(self, namespace: str, size: int, share: int = SHARE_TO_RUN) -> bool:
        """A log may be over its limit from the start, and a namespace that uses little is not to blame for that."""
        usage = self._usage_of(namespace) + size
        parts = min(GUARANTEED_SHARE_DIVISOR * (len(self._usage) + (namespace not in self._usage)), MEASURES_TO_FILL)
        return usage > share * self._spare(namespace, size) and usage > self._limit / parts

    def _lacks_room(self, usage: int, size: int) -> bool:
        return self._room_missing(usage, size) > 0 or size > self._room_to_commit

    def _room_missing(self, usage: int, size: int) -> float:
        """An append is written twice: to the write-ahead log, and then to the database."""
        return usage / SHARE_OF_THE_VOLUME + 2 * size + self._unmeasured - self._room

    async def _measure_if_due(self) -> None:
        has_grown = self._unmeasured > min(self._limit, self._room) / MEASURES_TO_FILL
        is_first = self._measured_at == -math.inf
        if is_first or not self._measuring.locked():
            await self._measure(time.monotonic() - (0 if has_grown and not is_first else MEASURE_SECONDS))

    async def _measure(self, since: float) -> None:
        """Unless a measurement began after `since`. What is appended meanwhile may count twice until the next."""
        if self._measured_at > since:
            return
        async with self._measuring:
            if self._measured_at > since:
                return
            began = time.monotonic()
            counted = self._added.copy()
            limit = max(self._max_size or math.inf, MIN_LIMIT)
            usage = {}
            if limit < math.inf or self._log.file:
                usage = await self._reader.usage(int((time.time() - GRACE_SECONDS) * 1000))
            if self._log.file:
                used = await self._reader.used_bytes()
                space = self._log.file.disk_space()
                limit = min(limit, largest_log_in(space.total))
                self._room = space.free + space.database - used
                self._room_to_commit = space.free + space.write_ahead_log
                self._capacity = self._room + used
            self._limit = limit
            self._usage = usage
            self._total = sum(map(sum, usage.values()))
            sizes = ((namespace, sum(each)) for namespace, each in usage.items())
            self._largest = max(sizes, key=lambda each: each[1], default=("", 0))
            self._added -= counted
            self._unmeasured = self._added.total() + self._pending.total()
            self._measured_at = began


class _LimitedWriter(Writer):
    def __init__(self, writer: Writer, shares: LogShares) -> None:
        self._writer = writer
        self._shares = shares

    async def append(self, append: Append) -> bytes:
        return await self._shares.append(self._writer, append)

    async def put_namespace_ages(self, ages: NamespaceAges) -> None:
        await self._writer.put_namespace_ages(ages)

    async def quarantine(self, info: StreamInfo, reason: str) -> None:
        await self._writer.quarantine(info, reason)


def _mib(size: float) -> str:
    return f"{size / (1 << 20):.1f} MiB"
