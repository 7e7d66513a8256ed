"""`tiphys verify --redecide`: giving logged observations to this release's rules, and comparing the decisions."""

import contextlib
import itertools
import json
from collections import deque
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tiphys.controller.audit.describe.events import describe
from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.history import History
from tiphys.controller.engine.cron.rules import react
from tiphys.controller.engine.decide import Engine
from tiphys.controller.model.events.codec import encode, to_plain
from tiphys.controller.model.events.workflow import Entry, Event, Observation, WorkflowAborted, WorkflowAdopted
from tiphys.controller.model.names import RECORDER_ORIGIN
from tiphys.controller.model.state.cron import fold_cron
from tiphys.controller.model.state.fold import initial
from tiphys.store.records import StreamInfo

_MAX_VALUE_LENGTH = 80
_MAX_COMPARED_LENGTH = 200  # Nobody spots a difference that lies further into two descriptions.


class DecisionDifference(Struct, frozen=True):
    """Where this release decides differently from the log."""

    seq: int
    message: str  # It holds users' text, unescaped.


def why_not_redecidable(info: StreamInfo) -> str:
    """Why a stream cannot be decided again, if it cannot."""
    if info.stream.origin == RECORDER_ORIGIN:
        return "it was run by another controller and only recorded, so the log holds no decisions"
    return "it is redacted, so the values that the rules read are gone" if info.redacted else ""


def first_difference(history: History) -> DecisionDifference | None:
    """Raises NotInLog if the stream cannot be decided again."""
    if why := why_not_redecidable(history.run.info):
        raise NotInLog(f"{history.run.full_name} cannot be decided again: {why}")
    entries = list(history.entries())
    if history.run.is_cron:
        return _first_cron_difference(entries)
    engine = Engine(initial(entries[0]))
    decided = deque[Entry]()
    limits = _decisions_before_aborts(entries)
    is_adopted = any(isinstance(entry.event, WorkflowAdopted) for entry in entries[1:2])
    for entry in entries:
        event = entry.event
        if decided or not isinstance(event, Observation):
            if message := _mismatch(event, decided.popleft().event if decided else None):
                return DecisionDifference(entry.seq, message)
        elif entry.seq > 1 and not engine.observe(event, entry.time):
            return _ignored(entry)
        elif entry.seq > 1 or not is_adopted:
            decided.extend(_decisions(engine, event, limits.get(entry.seq)))
    return _unlogged(decided)


def _decisions_before_aborts(entries: list[Entry]) -> dict[int, int]:
    """For the observation before each abort, how many decisions were made before the abort cut them short."""
    observed = [entry for entry in entries if isinstance(entry.event, Observation)]
    pairs = itertools.pairwise(observed)
    return {last.seq: abort.seq - last.seq - 1 for last, abort in pairs if isinstance(abort.event, WorkflowAborted)}


def _decisions(engine: Engine, observation: Observation, limit: int | None) -> list[Entry]:
    decisions: list[Entry] = []
    if limit != 0:
        with contextlib.closing(engine.decide(observation, decisions)) as pauses:
            for _ in pauses:
                if limit is not None and len(decisions) >= limit:
                    break
    return decisions


def _first_cron_difference(entries: list[Entry]) -> DecisionDifference | None:
    state = fold_cron(entries[:1])
    decided = deque[Entry]()
    for entry in entries[1:]:
        event = entry.event
        if decided or not isinstance(event, Observation):
            if message := _mismatch(event, decided.popleft().event if decided else None):
                return DecisionDifference(entry.seq, message)
        elif reaction := react(state, event, entry.time):
            decided.extend(reaction[1:])
        else:
            return _ignored(entry)
    return _unlogged(decided)


def _ignored(observation: Entry) -> DecisionDifference:
    message = f"the log has {describe_with_kind(observation.event)}, which today's engine ignores"
    return DecisionDifference(observation.seq, message)


def _unlogged(decided: deque[Entry]) -> DecisionDifference | None:
    """An observation is committed with all that follows from it, so not even a live stream ends before them."""
    if decided:
        message = f"the log ends, and today's engine decides {describe_with_kind(decided[0].event)}"
        return DecisionDifference(decided[0].seq, message)
    return None


def _mismatch(logged: Event, new: Event | None) -> str:
    """How the two differ, or "" if they do not."""
    if new is None:
        return f"the log has {describe_with_kind(logged)}, and today's engine decides nothing more"
    if type(logged) is type(new) and encode(logged) == encode(new):
        return ""
    if type(logged) is not type(new) or _differ_at_a_glance(describe(logged), describe(new)):
        return f"the log has {describe_with_kind(logged)}, and today's engine decides {describe_with_kind(new)}"
    change = next(json_differences(to_plain(logged), to_plain(new)), "")
    return change and f"today's engine decides {describe_with_kind(new)} too, but {change}"


def _differ_at_a_glance(old: str, new: str) -> bool:
    return old[:_MAX_COMPARED_LENGTH] != new[:_MAX_COMPARED_LENGTH]


def describe_with_kind(event: Event) -> str:
    return f"{event.KIND} {describe(event)}".rstrip()


def json_differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """A sentence for each path at which two JSON values differ."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from json_differences(old.get(key), new.get(key), f"{path}.{key}" if path else key)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from json_differences(pair[0], pair[1], f"{path}[{index}]")
    elif old != new or type(old) is not type(new):
        yield f"{path} was {_format_value(old)} and is now {_format_value(new)}"


def _format_value(value: Any) -> str:
    text = "absent" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_VALUE_LENGTH else f"{text[:_MAX_VALUE_LENGTH]}…"
