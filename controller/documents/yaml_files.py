"""Reading workflow files as the `argo` CLI does, and remembering the line of every field.

The documents are built from libyaml's events, without recursion, so that every limit applies before its cost is paid.
"""

import copy
import json
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from tiphys.controller.documents.findings import FieldPath
from tiphys.controller.documents.yaml_scalars import plain_value, tagged_value, through_float

MAX_BYTES = 16 << 20
MAX_DEPTH = 100
MAX_ALIASED_VALUES = 200_000  # What the aliases of one file may stand for, in all.
MAX_VALUES = 1_000_000

# A spec may hold thousands of texts that are YAML themselves, and a patch is read again for each pod.
_MAX_EMBEDDED_VALUES = 250_000
# The aliases of such a text may stand for this many values, and for a few more with each byte of it.
_EMBEDDED_ALIASED_BASE = 500
_EMBEDDED_ALIASED_PER_BYTE = 2

_EXACT_IN_A_FLOAT = 2**53
_JSON_STRING = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*:)?')
_UNSAFE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class UnreadableFile(Exception):
    """The input is not valid YAML or JSON, or is over a limit. The message is one line: `source:line: cause`."""

    def __init__(self, source: str, line: int, cause: str) -> None:
        super().__init__(f"{source}:{line}: {cause}")
        self.source = source
        self.line = line
        self.cause = cause


class Lines(NamedTuple):
    """The line on which a value starts, and the same for each of its keys or items."""

    line: int
    members: "dict[str | int, Lines]"


@dataclass(frozen=True, slots=True)
class Document:
    """One YAML document that is a mapping, with the file that it came from and the line of each field."""

    body: dict[str, Any]
    source: str
    lines: Lines = field(repr=False)
    duplicates: tuple[tuple[int, str], ...] = ()  # The line of each repeated key, and what to say of it.

    def line_of(self, where: FieldPath) -> int:
        """Counted from 1. For a field that is absent, the line of the nearest one around it."""
        lines = self.lines
        for part in where:
            if part not in lines.members:
                break
            lines = lines.members[part]
        return lines.line


def read_documents(data: bytes, source: str, *, strict: bool = True) -> list[Document]:
    """Every document that is a mapping, of whatever kind. Unless `strict`, a repeated key keeps its last value."""
    builder = _Builder(
        source, strict=strict, exact_integers=False, max_values=MAX_VALUES, max_aliased=MAX_ALIASED_VALUES
    )
    return _read(data, source, builder).documents


def read_values(data: bytes, source: str) -> list[tuple[int, Any]]:
    """As kubectl reads: each document that is not empty, with its line. Large integers keep their digits."""
    max_aliased = min(_EMBEDDED_ALIASED_BASE + _EMBEDDED_ALIASED_PER_BYTE * len(data), MAX_ALIASED_VALUES)
    builder = _Builder(
        source, strict=False, exact_integers=True, max_values=_MAX_EMBEDDED_VALUES, max_aliased=max_aliased
    )
    return _read(data, source, builder).values


def _read(data: bytes, source: str, builder: "_Builder") -> "_Builder":
    if len(data) > MAX_BYTES:
        raise UnreadableFile(source, 1, f"the file is larger than the limit of {MAX_BYTES >> 20} MiB")
    data = _json_as_yaml(data) or data
    try:
        for event in yaml.parse(data, yaml.CSafeLoader):
            builder.add_event(event)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        start = error.context_mark
        context = f" {error.context} that starts on line {start.line + 1}" if error.context and start else ""
        line = mark.line + 1 if mark else 1
        cause = f"invalid YAML: {error.problem}{context}{_whitespace_hint(data, line)}"
        raise UnreadableFile(source, line, cause) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise UnreadableFile(source, line, f"not UTF-8 or UTF-16 text: {error.reason}") from None
    except ValueError as error:
        raise UnreadableFile(source, builder.line, str(error)) from None
    return builder


def _whitespace_hint(data: bytes, line: int) -> str:
    """Names a tab or no-break space on this line or the one before, since the parser may notice it a line late."""
    first = max(line - 1, 1)
    for number, text in enumerate(data.splitlines()[first - 1 : line], first):
        if b"\xc2\xa0" in text:
            return f"; line {number} has a no-break space"
        if text.lstrip(b" ").startswith(b"\t"):
            return f"; line {number} is indented with a tab"
    return ""


def _json_as_yaml(data: bytes) -> bytes | None:
    """JSON is YAML but for tabs, surrogate pairs and a few characters. Rewriting those moves no line."""
    try:
        json.loads(data)
    except (ValueError, RecursionError):
        return None

    def as_yaml(found: re.Match[str]) -> str:
        text = json.loads(found[1]).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        quoted = _UNSAFE_IN_YAML.sub(lambda unsafe: f"\\u{ord(unsafe[0]):04x}", json.dumps(text, ensure_ascii=False))
        return f"{quoted}: {found[2][:-1]}" if found[2] else quoted

    return _JSON_STRING.sub(as_yaml, data.decode(json.detect_encoding(data), "replace")).replace("\t", " ").encode()


@dataclass(slots=True)
class _Value:
    """A value, with what it counts for against the limits."""

    value: Any
    lines: Lines
    size: int = 1  # In values; a long string counts as several.
    height: int = 0


@dataclass(slots=True)
class _OpenCollection:
    """A mapping or list whose end has not been read."""

    built: _Value
    anchor: str | None
    key: str | None = None
    key_line: int = 0
    merging: bool = False
    merged: set[str] = field(default_factory=set)  # Keys that came from `<<`, which the mapping may set again.


class _Builder:
    """Builds values from libyaml's events. Raises ValueError for what is wrong at `line`."""

    def __init__(self, source: str, *, strict: bool, exact_integers: bool, max_values: int, max_aliased: int) -> None:
        self.documents: list[Document] = []
        self.values: list[tuple[int, Any]] = []
        self.line = 1
        self._source = source
        self._strict = strict
        self._exact_integers = exact_integers
        self._duplicates: list[tuple[int, str]] = []
        self._open: list[_OpenCollection] = []
        self._anchors: dict[str | None, _Value] = {}
        self._aliased = 0
        self._count = 0
        self._max_values = max_values
        self._max_aliased = max_aliased

    def add_event(self, event: Any) -> None:
        self.line = event.start_mark.line + 1
        if isinstance(event, yaml.ScalarEvent):
            self._scalar(event)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._check_depth(1)
            empty: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
            self._open.append(_OpenCollection(_Value(empty, Lines(self.line, {}), height=1), event.anchor))
        elif isinstance(event, yaml.CollectionEndEvent):
            closed = self._open.pop()
            self._add(closed.built, closed.anchor)
        elif isinstance(event, yaml.AliasEvent):
            self._alias(event.anchor)
        elif isinstance(event, yaml.DocumentStartEvent):
            self._anchors.clear()
            self._duplicates.clear()

    def _check_depth(self, more: int) -> None:
        if len(self._open) + more > MAX_DEPTH:
            raise ValueError(f"nested more deeply than the limit of {MAX_DEPTH} levels")

    def _scalar(self, event: Any) -> None:
        text = event.value
        plain = not event.style and not event.tag
        if plain:
            value = plain_value(text)
        elif event.tag:
            value = tagged_value(event.tag, text)
        else:
            value = text
        if type(value) is int and abs(value) > _EXACT_IN_A_FLOAT and not self._exact_integers:
            is_item = any(context.key == "withItems" for context in self._open)  # Argo keeps an item's digits.
            value = value if is_item else through_float(value)
        if plain and text == "<<" and self._open and self._open[-1].key is None:
            self._open[-1].merging = True
        self._add(_Value(value, Lines(self.line, {}), 1 + len(text) // 100), event.anchor)

    def _alias(self, anchor: str | None) -> None:
        if (built := self._anchors.get(anchor)) is None:
            raise ValueError(f"the alias *{anchor} has no complete anchor before it")
        self._aliased += built.size
        if self._aliased > self._max_aliased:
            raise ValueError(f"aliases expand to more than the limit of {self._max_aliased:,} values")
        self._check_depth(built.height)
        self._add(_Value(copy.deepcopy(built.value), Lines(self.line, built.lines.members), built.size, built.height))

    def _add(self, built: _Value, anchor: str | None = None) -> None:
        self._count += 1
        if self._count > self._max_values:
            raise ValueError(f"it has more than the limit of {self._max_values:,} values")
        if anchor:
            self._anchors[anchor] = built
        if not self._open:
            if built.value is not None:
                self.values.append((built.lines.line, built.value))
            if isinstance(built.value, dict) and built.value:
                self.documents.append(Document(built.value, self._source, built.lines, tuple(self._duplicates)))
            return
        top = self._open[-1]
        parent = top.built
        parent.size += built.size
        parent.height = max(parent.height, built.height + 1)
        if isinstance(parent.value, list):
            parent.lines.members[len(parent.value)] = built.lines
            parent.value.append(built.value)
        elif top.key is None:
            top.key = _key(built.value)
            top.key_line = self.line
            if top.key in parent.value and top.key not in top.merged:
                cause = f"the key {top.key[:80]!r} is already set on line {parent.lines.members[top.key].line}"
                if self._strict:
                    raise ValueError(cause)
                self._duplicates.append((self.line, cause))
        elif top.merging:
            _merge(top, built)
            top.key = None
            top.merging = False
        else:
            parent.value[top.key] = built.value
            parent.lines.members[top.key] = Lines(top.key_line, built.lines.members)
            top.merged.discard(top.key)
            top.key = None


def _key(value: Any) -> str:
    if isinstance(value, dict):
        raise ValueError('a mapping cannot be a key; if this is a tag, quote it: "{{...}}"')
    if value is None or isinstance(value, list):
        raise ValueError("a key must be a string, a number or a boolean")
    return value if isinstance(value, str) else json.dumps(value)


def _merge(into: _OpenCollection, built: _Value) -> None:
    """The mapping's own keys win, then those of the earliest mapping merged."""
    several = isinstance(built.value, list)
    sources = zip(built.value, built.lines.members.values(), strict=True) if several else [(built.value, built.lines)]
    for source, lines in sources:
        if not isinstance(source, dict):
            raise ValueError("<< needs a mapping or a list of mappings")
        for key in [key for key in source if key not in into.built.value]:
            into.built.value[key] = source[key]
            into.built.lines.members[key] = lines.members[key]
            into.merged.add(key)
