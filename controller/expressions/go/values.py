"""Values, and how Go writes them: what a tag inserts has to match Argo byte for byte."""

import json
import math
import re
from abc import ABC, abstractmethod
from decimal import Decimal
from typing import Any, TypeAlias

from tiphys.controller.expressions.errors import ExpressionError, Failure, abridged
from tiphys.controller.expressions.limits import check_length, check_nesting, spend

Value: TypeAlias = "bool | int | float | str | list[Value] | dict[str, Value] | None"

_ESCAPED_BY_GO = {"<": "\\u003c", ">": "\\u003e", "&": "\\u0026", "\u2028": "\\u2028", "\u2029": "\\u2029"}
_SURROGATE = re.compile("[\ud800-\udfff]")
_KINDS = {type(None): "nil", bool: "bool", int: "int", float: "float", str: "string", list: "array", dict: "map"}


class GoValue(ABC):
    """A value that exists only during an evaluation, such as a time. `str()` gives Go's %v."""

    kind: str

    @abstractmethod
    def exported(self) -> Value:
        """What it becomes in JSON."""


def to_json(value: Value) -> str:
    """Go's json.Marshal: compact, with sorted keys and HTML escapes."""
    try:
        return marshal(value)
    except Failure as failure:
        raise ExpressionError(f"cannot write as JSON: {failure.reason}") from None


def to_text(value: Value) -> str:
    """What a `{{=...}}` tag inserts."""
    return value if isinstance(value, str) else to_json(value)


def marshal(value: Any, indent: str = "", *, escape_html: bool = True) -> str:
    text = _marshal(value, indent, 0)
    for character, escape in _ESCAPED_BY_GO.items():
        if escape_html or not character.isascii():
            text = text.replace(character, escape)
    return text if text.isascii() else _SURROGATE.sub(r"\\ufffd", text)


def _marshal(value: Any, indent: str, depth: int) -> str:
    check_nesting(depth)
    spend(2)
    if isinstance(value, str):
        spend(len(value) // 64)
        return json.encoder.encode_basestring(value)
    if isinstance(value, list):
        return _enclose("[]", [_marshal(item, indent, depth + 1) for item in value], indent, depth)
    if isinstance(value, dict):
        colon = ": " if indent else ":"
        pairs = sorted(((go_string(key), item) for key, item in value.items()), key=lambda pair: pair[0])
        members = [_marshal(key, "", 0) + colon + _marshal(item, indent, depth + 1) for key, item in pairs]
        return _enclose("{}", members, indent, depth)
    if isinstance(value, GoValue):
        return _marshal(value.exported(), indent, depth)
    if isinstance(value, float):
        return _json_float(value)
    return "null" if value is None else go_string(value)


def _enclose(brackets: str, members: list[str], indent: str, depth: int) -> str:
    outer = f"\n{indent * depth}" if indent and members else ""
    inner = outer + indent if outer else ""
    text = brackets[0] + inner + f",{inner}".join(members) + outer + brackets[1]
    spend(len(text) // 512)
    return text


def _json_float(number: float) -> str:
    if not math.isfinite(number):
        raise Failure(f"{go_float(number)} has no JSON form")
    if number == 0 or 1e-6 <= abs(number) < 1e21:
        return plain_float(number)
    return repr(number).replace("e-0", "e-")


def plain_float(number: float) -> str:
    """The shortest digits that give the number back, without an exponent."""
    text = repr(number)
    return format(Decimal(text), "f") if "e" in text else text.removesuffix(".0")


def go_float(number: float) -> str:
    """Go's %v of a float64."""
    if math.isnan(number):
        return "NaN"
    if math.isinf(number):
        return "+Inf" if number > 0 else "-Inf"
    if number == 0 or 1e-4 <= abs(number) < 1e6:
        return plain_float(number)
    spend(5)
    mantissa, exponent = format(Decimal(repr(number)).normalize(), "e").split("e")
    return f"{mantissa}e{int(exponent):+03d}"


def go_string(value: Any, depth: int = 0) -> str:
    """Go's %v."""
    if isinstance(value, str):
        spend(len(value) // 256)
        return value
    if isinstance(value, list | dict):
        check_nesting(depth)
        spend(2 * len(value))
        if isinstance(value, list):
            return _enclose("[]", [" ".join(go_string(item, depth + 1) for item in value)], "", 0)
        pairs = (f"{go_string(key)}:{go_string(value[key], depth + 1)}" for key in sorted_keys(value))
        return "map" + _enclose("[]", [" ".join(pairs)], "", 0)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return go_float(value)
    return "<nil>" if value is None else str(value)


def sorted_keys(mapping: dict[Any, Any]) -> list[Any]:
    """Go's maps have no order. Sorting picks one that does not depend on how the map was built."""
    spend(len(mapping))
    return sorted(mapping, key=lambda key: (kind_of(key), key if isinstance(key, str | int | float) else str(key)))


def kind_of(value: Any) -> str:
    if isinstance(value, GoValue):
        return value.kind
    return _KINDS.get(dict if isinstance(value, dict) else type(value), "func")


def show(value: Any, depth: int = 0) -> str:
    """A short rendering for error messages, whatever the size of the value."""
    if isinstance(value, str):
        return json.dumps(abridged(value, 80), ensure_ascii=False)
    if isinstance(value, list | dict):
        shown = 4 if depth < 2 else 0
        members = [
            show(item, depth + 1) + (f": {show(value[item], depth + 1)}" if isinstance(value, dict) else "")
            for _, item in zip(range(shown), value, strict=False)
        ]
        if len(value) > shown:
            members.append("...")
        text = ", ".join(members)
        return f"[{text}]" if isinstance(value, list) else f"{{{text}}}"
    if value is None:
        return "nil"
    return "{...}" if callable(value) else go_string(value)


def export(value: Any, depth: int = 0) -> Value:
    """A result as plain JSON-like data, sharing no list or map with the evaluation."""
    check_nesting(depth)
    spend(1)
    if isinstance(value, str):
        spend(len(value) // 64)
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if isinstance(value, list):
        return [export(item, depth + 1) for item in value]
    if isinstance(value, dict):
        return {str(export(go_string(key))): export(item, depth + 1) for key, item in value.items()}
    plain: Value = value.exported() if isinstance(value, GoValue) else value
    return plain


def unmarshal(text: str) -> Any:
    """Go's json.Unmarshal, for which every number is a float."""
    spend(len(text) // 64 + (text.count(",") + text.count("[") + text.count("{")) // 3)
    try:
        return _DECODER.decode(text)
    except ValueError as error:
        raise Failure(f"invalid JSON: {error}") from None


def _reject_constant(name: str) -> None:
    raise ValueError(f"{name} is not a value")


_DECODER = json.JSONDecoder(parse_int=float, parse_constant=_reject_constant)


def to_bytes(text: str) -> bytes:
    """Go strings are bytes. Those that are not UTF-8 travel as escaped surrogates, and come back unharmed."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="replace")


def from_bytes(data: bytes) -> str:
    check_length(len(data))
    return data.decode(errors="surrogateescape")


def wrap_int64(number: int) -> int:
    return (number + (1 << 63)) % (1 << 64) - (1 << 63)


def truncate_to_int64(number: float) -> int:
    """Go's int(x). Out of range, amd64 gives the lowest integer."""
    return int(number) if -(2.0**63) <= number < 2.0**63 else -(1 << 63)
