"""Running today's rules over a stream's observations, to see whether they still decide what the log says."""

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

_LONGEST_VALUE = 80
_LONGEST_TO_COMPARE = 200  # Nobody spots a difference that lies further into two descriptions.


class Difference(Struct, frozen=True):
    seq: int
    message: str  # It holds users' text, unescaped.


def obstacle(info: StreamInfo) -> str:
    """Why a stream cannot be decided again, if it cannot."""
    if info.stream.origin == RECORDER_ORIGIN:
        return "it was run by another controller and only recorded, so the log holds no decisions"
    return "it is redacted, so the values that the rules read are gone" if info.redacted else ""


def first_difference(history: History) -> Difference | None:
    """Raises NotInLog if there is an obstacle."""
    if why := obstacle(history.run.info):
        raise NotInLog(f"{history.run.full_name} cannot be decided again: {why}")
    entries = list(history.entries())
    if history.run.is_cron:
        return _first_cron_difference(entries)
    engine, decided = Engine(initial(entries[0])), deque[Entry]()
    cut_short = _cut_short(entries)
    is_adopted = any(isinstance(entry.event, WorkflowAdopted) for entry in entries[1:2])
    for entry in entries:
        event = entry.event
        if decided or not isinstance(event, Observation):
            if message := _contrast(event, decided.popleft().event if decided else None):
                return Difference(entry.seq, message)
        elif entry.seq > 1 and not engine.observe(event, entry.time):
            return Difference(entry.seq, f"the log has {in_words(event)}, which today's engine ignores")
        elif entry.seq > 1 or not is_adopted:
            decided.extend(_decisions(engine, event, cut_short.get(entry.seq)))
    return _undecided(decided)


def _cut_short(entries: list[Entry]) -> dict[int, int]:
    """For the observation before each abort, how many decisions it had come to."""
    observed = [entry for entry in entries if isinstance(entry.event, Observation)]
    pairs = itertools.pairwise(observed)
    return {one.seq: then.seq - one.seq - 1 for one, then in pairs if isinstance(then.event, WorkflowAborted)}


def _decisions(engine: Engine, observation: Observation, most: int | None) -> list[Entry]:
    decisions: list[Entry] = []
    if most != 0:
        with contextlib.closing(engine.decide(observation, decisions)) as pauses:
            for _ in pauses:
                if most is not None and len(decisions) >= most:
                    break
    return decisions


def _first_cron_difference(entries: list[Entry]) -> Difference | None:
    state, decided = fold_cron(entries[:1]), deque[Entry]()
    for entry in entries[1:]:
        event = entry.event
        if decided or not isinstance(event, Observation):
            if message := _contrast(event, decided.popleft().event if decided else None):
                return Difference(entry.seq, message)
        elif turn := react(state, event, entry.time):
            decided.extend(turn[1:])
        else:
            return Difference(entry.seq, f"the log has {in_words(event)}, which today's engine ignores")
    return _undecided(decided)


def _undecided(decided: deque[Entry]) -> Difference | None:
    """An observation is committed with all that follows from it, so not even a live stream ends before them."""
    if decided:
        return Difference(decided[0].seq, f"the log ends, and today's engine decides {in_words(decided[0].event)}")
    return None


def _contrast(logged: Event, today: Event | None) -> str:
    if today is None:
        return f"the log has {in_words(logged)}, and today's engine decides nothing more"
    if type(logged) is type(today) and encode(logged) == encode(today):
        return ""
    if type(logged) is not type(today) or _differ_at_a_glance(describe(logged), describe(today)):
        return f"the log has {in_words(logged)}, and today's engine decides {in_words(today)}"
    change = next(changes(to_plain(logged), to_plain(today)), "")
    return change and f"today's engine decides {in_words(today)} too, but {change}"


def _differ_at_a_glance(old: str, new: str) -> bool:
    return old[:_LONGEST_TO_COMPARE] != new[:_LONGEST_TO_COMPARE]


def in_words(event: Event) -> str:
    return f"{event.KIND} {describe(event)}".rstrip()


def changes(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """Each place where two JSON values differ."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from changes(old.get(key), new.get(key), f"{path}.{key}" if path else key)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from changes(pair[0], pair[1], f"{path}[{index}]")
    elif old != new or type(old) is not type(new):
        yield f"{path} was {_shown(old)} and is now {_shown(new)}"


def _shown(value: Any) -> str:
    text = "absent" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
