"""Go's fmt.Sprintf, for the values that workflows have."""

import math
import re
from typing import Any

from tiphys.controller.expressions.errors import ExpressionError, Failure
from tiphys.controller.expressions.go.values import Value, go_float, go_string, kind_of, show, to_bytes
from tiphys.controller.expressions.limits import check_length, spend

MAX_WIDTH = 10_000

_DIRECTIVE = re.compile(r"%([-+# 0]*)([0-9]*)(?:\.([0-9]*))?(?:\[([0-9]{1,9})\])?(.?)", re.DOTALL)
_GO_TYPES = {"float": "float64", "array": "[]interface {}", "map": "map[string]interface {}", "nil": "<nil>"}
_ESCAPES = dict(zip('\a\b\f\n\r\t\v\\"', (f"\\{letter}" for letter in 'abfnrtv\\"'), strict=True))
_BASE_PREFIXES = {"b": "0b", "o": "0", "O": "0o", "x": "0x", "X": "0X"}


def go_sprintf(format: str, *args: Value) -> str:
    """Go's fmt.Sprintf. A misused verb shows in the output, as in Go; only an absurd width is an error."""
    try:
        return _sprintf(format, *args)
    except Failure as failure:
        raise ExpressionError(f"Invalid format {show(format)}: {failure.reason}") from None


def _sprintf(template: str, *arguments: Any) -> str:
    pieces: list[str] = []
    copied = next_argument = length = 0
    indexed = False
    for directive in _DIRECTIVE.finditer(template):
        spend(5)
        flags, width, precision, index, verb = directive.groups()
        if index:
            next_argument = int(index) - 1
            indexed = True
        if verb in ("", "%"):
            text = verb or "%!(NOVERB)"
        elif 0 <= next_argument < len(arguments):
            digits = None if precision is None else _size(precision)
            text = _format(arguments[next_argument], verb, flags, _size(width), digits)
            next_argument += 1
        else:
            text = f"%!{verb}({'BADINDEX' if index else 'MISSING'})"
        pieces += template[copied : directive.start()], text
        copied = directive.end()
        length += len(text)
        check_length(length)
    unused = "" if indexed else ", ".join(map(_typed, arguments[next_argument:]))
    return "".join(pieces) + template[copied:] + (f"%!(EXTRA {unused})" if unused else "")


def go_type(value: Any) -> str:
    return _GO_TYPES.get(kind_of(value), kind_of(value))


def go_quote(text: str) -> str:
    """Go's %q."""
    if text.isprintable():
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
    spend(len(text) // 4)
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(character: str) -> str:
    if character in _ESCAPES or character.isprintable():
        return _ESCAPES.get(character, character)
    code = ord(character)
    if code < 0x80 or 0xDC80 <= code <= 0xDCFF:
        return f"\\x{code & 0xFF:02x}"
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def _size(digits: str) -> int:
    if len(digits) > 9 or int(digits or 0) > MAX_WIDTH:
        raise Failure(f"a width or precision is above the limit of {MAX_WIDTH:,}")
    return int(digits or 0)


def _typed(value: Any) -> str:
    return "<nil>" if value is None else f"{go_type(value)}={go_string(value)}"


def _format(value: Any, verb: str, flags: str, width: int, precision: int | None) -> str:
    spend(2 + (width + (precision or 0)) // 64)
    if isinstance(value, list) and verb not in "vT":
        return "[" + " ".join(_format(item, verb, flags, width, precision) for item in value) + "]"
    if verb == "v":
        flags = flags.replace("+", "")
    if type(value) is int and verb in "vdboOxX":
        return _integer(value, verb, flags, width, precision)
    if type(value) is float and verb in "veEfFgG":
        return _float(value, verb, flags, width, precision)
    text = _text(value, verb, precision)
    if text is not None:
        return _pad("", text, flags, width)
    wrong = "<nil>" if value is None else f"{go_type(value)}={_format(value, 'v', flags, width, precision)}"
    return f"%!{verb}({wrong})"


def _text(value: Any, verb: str, precision: int | None) -> str | None:
    if verb == "T":
        return go_type(value)
    if isinstance(value, str) and verb in "vsq":
        spend(len(value) // 64)
        return go_quote(value[:precision]) if verb == "q" else value[:precision]
    if isinstance(value, str) and verb in "xX":
        spend(len(value) // 64)
        digits = to_bytes(value)[:precision].hex()
        return digits if verb == "x" else digits.upper()
    if type(value) is int and verb in "cqU":
        character = chr(value) if 0 <= value <= 0x10FFFF and not 0xD800 <= value <= 0xDFFF else "\ufffd"
        quoted = {"'": "\\'", '"': '"'}.get(character) or _escaped(character)
        return {"c": character, "q": f"'{quoted}'", "U": f"U+{value % (1 << 64):04X}"}[verb]
    return go_string(value) if verb == "v" or (verb == "t" and isinstance(value, bool)) else None


def _integer(number: int, verb: str, flags: str, width: int, precision: int | None) -> str:
    sign = _sign(number < 0, flags)
    digits = "" if number == precision == 0 else format(abs(number), {"v": "d", "O": "o"}.get(verb, verb))
    if precision is None and "0" in flags and "-" not in flags:
        precision = width - len(sign)
    digits = digits.rjust(precision or 0, "0")
    prefix = _BASE_PREFIXES.get(verb, "") if "#" in flags or verb == "O" else ""
    if prefix == "0" and digits.startswith("0"):
        prefix = ""
    return _pad(sign + prefix, digits, flags.replace("0", ""), width)


def _float(number: float, verb: str, flags: str, width: int, precision: int | None) -> str:
    if not math.isfinite(number):
        return _pad("", go_float(number), flags.replace("0", ""), width)
    if verb in "vgG" and precision is None:
        digits = go_float(abs(number))
    else:
        digits = format(abs(number), f".{6 if precision is None else precision}{verb.replace('v', 'g')}")
    return _pad(_sign(math.copysign(1, number) < 0, flags), digits.upper() if verb == "G" else digits, flags, width)


def _sign(negative: bool, flags: str) -> str:
    if negative:
        return "-"
    if "+" in flags:
        return "+"
    return " " if " " in flags else ""


def _pad(sign: str, text: str, flags: str, width: int) -> str:
    if "-" in flags:
        return (sign + text).ljust(width)
    return sign + text.rjust(width - len(sign), "0") if "0" in flags else (sign + text).rjust(width)
