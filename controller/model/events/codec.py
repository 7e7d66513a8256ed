"""Events to and from the text that the log stores."""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import msgspec

from tiphys.controller.model.events import cron, locks, metrics, operations, recorded
from tiphys.controller.model.events import workflow as events
from tiphys.controller.model.events.deltas import LARGE, BadDelta, Expander
from tiphys.controller.model.events.workflow import Decision, Entry, Event, Observation


class UnreadableEvent(Exception):
    """A stored event is damaged, or comes from a newer release."""


class Stored(Protocol):
    """A record of the log, which this package may not import."""

    @property
    def seq(self) -> int: ...
    @property
    def time(self) -> int: ...
    @property
    def kind(self) -> str: ...
    @property
    def format(self) -> int: ...
    @property
    def body(self) -> str: ...


KINDS: dict[str, type[Event]] = {
    kind.KIND: kind
    for module in (events, operations, cron, locks, metrics, recorded)
    for kind in vars(module).values()
    if isinstance(kind, type) and issubclass(kind, Event) and kind.__base__ in (Observation, Decision)
}

# msgspec hands subclasses of str, which is what the spec's `Text` is, to the hook.
_encoder = msgspec.json.Encoder(enc_hook=str)
_decoders = {name: {kind.FORMAT: msgspec.json.Decoder(kind).decode} for name, kind in KINDS.items()}


def encode(event: Event) -> str:
    return to_json(event).decode()


def decode(kind: str, format: int, body: str) -> Event:
    decoder = _decoders.get(kind, {}).get(format)
    if decoder is None:
        raise UnreadableEvent(f"{kind} (format {format}) is an event from a newer release of Tiphys")
    try:
        return decoder(body)
    except msgspec.DecodeError as error:
        raise UnreadableEvent(f"a {kind} event cannot be read by this release of Tiphys: {error}") from error


def body_of(record: Stored, expander: Expander) -> str:
    """In full. The expander must have had the stream's earlier records."""
    try:
        return expander.expand(record.seq, record.body)
    except BadDelta as error:
        raise UnreadableEvent(f"a {record.kind} event cannot be read by this release of Tiphys: {error}") from error


def entries_of(records: Iterable[Stored]) -> Iterator[Entry]:
    """The records of one stream, from its first."""
    expander = Expander()
    for record in records:
        body = record.body
        if len(body) >= LARGE or body[:1] == "[":  # A call costs time, and most need none.
            body = body_of(record, expander)
        try:
            event = _decoders[record.kind][record.format](body)
        except (KeyError, msgspec.DecodeError):
            event = decode(record.kind, record.format, body)  # It names the cause.
        yield Entry(record.seq, record.time, event)


def to_json(value: object) -> bytes:
    return _encoder.encode(value)


def to_plain(value: object) -> Any:
    """Only dicts, lists and scalars, exactly as they would be read back from JSON."""
    return msgspec.json.decode(to_json(value))
