"""`withItems`, `withParam` and `withSequence`: listing the items, naming their nodes, and their variables."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec import Raw

from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.spec.quantities import integer
from tiphys.controller.expressions.go.printf import go_sprintf
from tiphys.controller.model.events.codec import to_json
from tiphys.controller.model.events.values import Item
from tiphys.controller.model.spec.workflow import Step, WithSequence

MAX_ITEMS = 100_000
MAX_SEQUENCE_BYTES = 16 << 20

_HTML_ESCAPES = str.maketrans({character: f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"})
_ITEM_NAME = re.compile(r"(.*)\((\d{1,9}):([^()]*)\)", re.DOTALL)
_ESCAPE = re.compile(r"\\(u003c|u003e|u0026|.)")


def items_of(step: Step, substitute: Callable[[Any], Any]) -> list[Item]:
    if step.with_sequence:
        texts = _sequence(step.with_sequence, substitute)
    elif step.with_param:
        texts = _json_list(substitute(step.with_param))
    else:  # Kubernetes stores a map with its keys sorted, so a run from a file must see them sorted too.
        texts = [msgspec.json.encode(item, order="sorted").decode() for item in substitute(step.with_items)]
    _check_count(len(texts))
    return [Item(index, text) for index, text in enumerate(texts)]


def _check_count(count: int) -> None:
    if count > MAX_ITEMS:
        raise SpecError(f"the loop has {count} items, and the limit is {MAX_ITEMS}")


def _json_list(text: str) -> list[str]:
    try:
        items = msgspec.json.decode(text, type=list[Raw] | None) or []
    except (msgspec.DecodeError, RecursionError) as error:
        raise SpecError(f"withParam value could not be parsed as a JSON list: {text.strip()[:200]}: {error}") from None
    _check_count(len(items))
    return [_compact(item) for item in items]


def ends_of(sequence: WithSequence, substitute: Callable[[Any], Any]) -> tuple[int, int] | None:
    """Its first number and its last, unless it is empty."""

    def number(field: str) -> int:
        return integer(substitute(getattr(sequence, field)), f"withSequence.{field}")

    start = 0 if sequence.start is None else number("start")
    if sequence.end is not None:
        return start, number("end")
    if sequence.count is None:
        raise SpecError("withSequence needs count or end")
    if (count := number("count")) < 0:
        raise SpecError(f"withSequence.count must not be negative, but is {count}")
    return (start, start + count - 1) if count else None


def _sequence(sequence: WithSequence, substitute: Callable[[Any], Any]) -> list[str]:
    if (ends := ends_of(sequence, substitute)) is None:
        return []
    start, end = ends
    _check_count(abs(end - start) + 1)
    stride = 1 if start <= end else -1
    format = substitute(sequence.format)
    numbers = range(start, end + stride, stride)

    def text(number: int) -> str:
        return to_json(go_sprintf(format, number) if format else str(number)).decode()

    if max(len(text(start)), len(text(end))) * len(numbers) > MAX_SEQUENCE_BYTES:
        raise SpecError(f"the items of withSequence may come to at most {MAX_SEQUENCE_BYTES >> 20} MiB")
    return [*map(text, numbers)]


def item_suffix(item: Item) -> str:
    """What the item adds to its step's name."""
    if item.label:
        label = item.label
    elif item.json.startswith("{"):
        label = ",".join(sorted(f"{key}:{_plain(value)}" for key, value in _fields(item).items()))
    elif item.json.startswith("["):
        label = f"[{' '.join(_plain(_compact(raw)) for raw in msgspec.json.decode(item.json, type=list[Raw]))}]"
    elif item.json == "null":  # Argo takes it for a list.
        label = "[]"
    else:
        label = _plain(item.json)
    return f"({item.index}:{label.replace('(', '').replace(')', '')})"


def items_in_names(nodes: Iterable[str]) -> dict[str, list[Item]]:
    """By loop, items that give these nodes their names again. A name may not hold all of its item."""
    loops = defaultdict[str, list[Item]](list)
    for found in filter(None, map(_ITEM_NAME.fullmatch, nodes)):
        loops[found[1]].append(Item(int(found[2]), to_json(found[3]).decode(), label=found[3]))
    return {loop: sorted(items, key=lambda item: item.index) for loop, items in loops.items()}


def item_variables(item: Item) -> dict[str, str | None]:
    if item.json.startswith('"'):
        return {"item": msgspec.json.decode(item.json, type=str)}
    if not item.json.startswith("{"):
        return {"item": go_escaped(item.json)}
    fields = _fields(item)
    whole = ",".join(f"{to_json(key).decode()}:{fields[key]}" for key in sorted(fields))
    return {"item": go_escaped(f"{{{whole}}}"), **{f"item.{key}": _plain(value) for key, value in fields.items()}}


def go_escaped(json: str) -> str:
    """Go writes `<`, `>` and `&` as escapes, and steps that paste JSON into a shell depend on it."""
    return json.translate(_HTML_ESCAPES)


def _fields(item: Item) -> dict[str, str]:
    return {key: _compact(raw) for key, raw in msgspec.json.decode(item.json, type=dict[str, Raw]).items()}


def _compact(raw: Raw) -> str:
    return msgspec.json.format(bytes(raw), indent=-1).decode()


def _plain(json: str) -> str:
    """As in Argo, a string loses its quotes but keeps its backslashes."""
    text = json[1:-1] if json.startswith('"') else json
    return _ESCAPE.sub(lambda found: chr(int(found[1][1:], 16)) if len(found[1]) > 1 else found[0], text)
