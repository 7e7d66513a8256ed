"""Retention, as a background task of the commands that keep running.

Once the log's writer is open, start it in the command's task group: `tasks.start_soon(run_retention, log, policy)`.
It has connections of its own, returns at once if the policy removes nothing, and may be cancelled at any moment.
"""

import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import replace

import anyio

from tiphys.controller.service.log.namespace_shares import LogShares
from tiphys.controller.service.log.quarantine import quarantine_stream
from tiphys.store.capabilities import largest_log_in
from tiphys.store.errors import LogCorrupt, LogError, LogFull
from tiphys.store.interface import Backend, Reader
from tiphys.store.retention import PruneResult, RetentionPolicy, prune, prune_in_place

INTERVAL_SECONDS = 60.0  # Between passes by age, and between two of the same warning.
SIZE_CHECK_SECONDS = 0.2  # Between checks of the size.
RETRY_SECONDS = 1.0  # After a pass that could not remove enough.
# A pass by size removes this much more than it must, so that the next is not due at once.
SLACK = 0.02
# Compacting stops all work while it lasts, and may gain nothing.
COMPACTING_SECONDS = 600.0
# A burst can fill the write-ahead log for a moment, which the next checkpoint puts right.
STALLED_SECONDS = 5.0

logger = logging.getLogger(__name__)


async def run_retention(log: Backend, policy: RetentionPolicy, shares: LogShares | None = None) -> None:
    """It raises only what the log must be closed for: `LogFull` to compact it, and `LogCorrupt` to quarantine it."""
    if policy.removes:
        async with log.open_reader(patient=True) as reader:
            await _Retention(log, reader, policy, shares).run()


async def make_room(log: Backend, policy: RetentionPolicy) -> None:
    """Before the log is opened, since only then can it be compacted. Whoever opens it meets any lasting failure."""
    if not log.file:
        return
    try:
        await log.file.finish_compacting()
        if policy.removes and log.file.path.is_file():
            _report(await prune(log, _within_volume(log, policy)))
    except LogError as error:
        logger.warning("retention is held up: %s", error)


def _within_volume(log: Backend, policy: RetentionPolicy) -> RetentionPolicy:
    if not (policy.max_size and log.file):
        return policy
    fits = max(largest_log_in(log.file.disk_space().capacity), 1)
    return replace(policy, max_size=min(policy.max_size, fits))


def _report(outcome: PruneResult) -> None:
    if outcome.workflows:
        logger.info("retention removed %d workflows; the log uses %d bytes", outcome.workflows, outcome.used)


class _Retention:
    def __init__(self, log: Backend, reader: Reader, policy: RetentionPolicy, shares: LogShares | None) -> None:
        self._reader = reader
        self._log = log
        self._policy = policy
        self._shares = shares
        self._pass_due = self._quiet_until = time.monotonic()
        self._pause = SIZE_CHECK_SECONDS

    async def run(self) -> None:
        while True:
            began = time.monotonic()
            is_enough = False
            with self._surviving_failures():
                is_enough = await self._check_and_prune()
            self._free_the_volume()
            pause = self._pause if is_enough else max(RETRY_SECONDS, time.monotonic() - began)
            await anyio.sleep(min(pause, INTERVAL_SECONDS))

    async def _check_and_prune(self) -> bool:
        """Whether the log is within its size afterwards."""
        policy = _within_volume(self._log, self._policy)
        began = time.monotonic()
        used = await self._reader.used_bytes() if policy.max_size else 0
        if policy.max_size and self._shares and (wanted := int(self._shares.room_wanted)):
            policy = replace(policy, max_size=max(min(policy.max_size, used - wanted), 1))
            self._shares.room_wanted = 0
        is_over = bool(policy.max_size and used > policy.max_size)
        if not self._log.file:  # On a server, measuring takes a pass over the streams.
            self._pause = max(RETRY_SECONDS, 50 * (time.monotonic() - began))
        if not is_over and began < self._pass_due:
            return True
        self._pass_due = began + INTERVAL_SECONDS
        goal = int(policy.max_size * (1 - SLACK)) if policy.max_size and is_over else policy.max_size
        outcome = await prune_in_place(self._log, replace(policy, max_size=goal))
        _report(outcome)
        if outcome.damaged:
            async with self._log.open_writer() as writer:
                for info, damage in outcome.damaged.items():
                    await quarantine_stream(writer, info, damage)
        if self._log.file:
            self._log.file.keep_reserve()
        found = shortfalls(policy, replace(outcome, damaged={}))
        if found and self._shares and self._shares.waits_for_room:
            self._shares.could_not_write = True
        for shortfall in found:
            self._warn(f"retention: {shortfall}")
        return not found

    @contextlib.contextmanager
    def _surviving_failures(self) -> Iterator[None]:
        try:
            yield
        except LogError as error:
            if isinstance(error, LogCorrupt) and self._log.file:
                raise
            if isinstance(error, LogFull) and self._shares:
                self._shares.could_not_write = True
            self._warn(f"retention is held up: {error}")
        except Exception:
            logger.exception("retention failed")

    def _free_the_volume(self) -> None:
        """Free pages do not help a commit that finds no room in the write-ahead log."""
        if self._shares and self._shares.could_not_write and self._log.file:
            self._shares.could_not_write = False
            has_no_room = self._log.file.is_full() and not self._log.file.release_reserve()
            if has_no_room and self._shares.stalled_for > STALLED_SECONDS and _may_compact():
                raise LogFull(f"the disk of the log {self._log} is full")

    def _warn(self, message: str) -> None:
        if (now := time.monotonic()) >= self._quiet_until:
            self._quiet_until = now + INTERVAL_SECONDS
            logger.warning("%s", message)


_compacted_at: float | None = None


def _may_compact() -> bool:
    global _compacted_at
    if is_due := _compacted_at is None or time.monotonic() - _compacted_at > COMPACTING_SECONDS:
        _compacted_at = time.monotonic()
    return is_due


def shortfalls(policy: RetentionPolicy, outcome: PruneResult) -> list[str]:
    """Warnings about what a pass could not remove."""
    found = [f"{damage}, so it is kept" for damage in outcome.damaged.values()]
    if policy.max_size and outcome.used > policy.max_size:
        found.append(
            f"the log is still over --max-log-size, at {outcome.used:,} bytes: "
            "the ledger stays, as do workflows that are unfinished or finished within the last minute"
        )
    return found
