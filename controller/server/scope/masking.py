"""Blanking what a caller may not see of a run: steps' output, other namespaces' lock holders, and the private key."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from tiphys.controller.audit.redact.specs import REDACTED
from tiphys.controller.model.events import codec
from tiphys.controller.model.events.deltas import Compressor, Expander, is_delta
from tiphys.controller.model.events.locks import LockKind, LocksAwaited
from tiphys.controller.model.events.recorded import PodSeen
from tiphys.controller.model.events.workflow import (
    Event,
    PodObserved,
    WarningObserved,
    WorkflowAdmitted,
    WorkflowRetried,
)
from tiphys.store.records import Record

# An Event about a probe or a lifecycle hook quotes what that wrote.
_QUOTING_REASONS = re.compile(r"Unhealthy|ProbeWarning|FailedPostStartHook|FailedPreStopHook")
_HIDDEN_HOLDER = "(in another namespace)"  # One for them all. With none, the lock would seem to be free.
_WITH_KEY = (WorkflowAdmitted.KIND, WorkflowRetried.KIND)
_WITH_POD = (PodObserved.KIND, PodSeen.KIND)


@dataclass(frozen=True, slots=True)
class Mask:
    namespace: str  # The run's.
    shows_output: bool
    shows_other_namespaces: bool

    def applied_to(self, records: Sequence[Record]) -> list[Record]:
        """The records of one stream, from its first. They no longer match its hash chain."""
        if not any(is_delta(record.body) for record in records):
            return [self._record(record) for record in records]
        # A delta may quote any earlier text, so nothing of the stored form is passed on.
        expander, compressor = Expander(), Compressor()
        whole = (self._record(replace(record, body=codec.body_of(record, expander))) for record in records)
        return [replace(record, body=compressor.compress(record.seq, record.body)) for record in whole]

    def _record(self, record: Record) -> Record:
        if not self._may_change(record):
            return record
        event = codec.decode(record.kind, record.format, record.body)
        masked = self._event(event)
        return record if masked == event else replace(record, body=codec.encode(masked))

    def _may_change(self, record: Record) -> bool:
        if record.kind in _WITH_POD:
            return not self.shows_output and '"last_output"' in record.body
        return record.kind in (*_WITH_KEY, LocksAwaited.KIND, WarningObserved.KIND)

    def _event(self, event: Event) -> Event:
        match event:
            case WorkflowAdmitted(signing=signing) if signing:
                return replace(event, signing=replace(signing, key=REDACTED))
            case WorkflowRetried():
                return replace(event, workflow=self._event(event.workflow))
            case PodObserved() | PodSeen():
                return replace(event, pod=replace(event.pod, last_output=""))
            case WarningObserved() if not self.shows_output and _QUOTING_REASONS.fullmatch(event.reason):
                return replace(event, message=event.message.partition(": ")[0] if "Hook" not in event.reason else "")
            case LocksAwaited() if not self.shows_other_namespaces:
                return self._lock_wait(event)
        return event

    def _lock_wait(self, event: LocksAwaited) -> LocksAwaited:
        holders = tuple(each for each in event.holders if each.startswith(f"{self.namespace}/"))
        if holders != event.holders:
            holders += (_HIDDEN_HOLDER,)
        is_foreign = event.lock.namespace != self.namespace and event.lock.kind is not LockKind.CONTROLLER
        if is_foreign and event.lock.is_semaphore:  # Its limit is a value in another namespace's ConfigMap.
            return replace(event, holders=holders, limit=0, taken=0)
        return replace(event, holders=holders)
