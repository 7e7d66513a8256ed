"""What an unquoted YAML value means to the `argo` CLI.

Go's YAML library and PyYAML disagree on booleans, numbers and dates, so PyYAML's resolver is not used.
"""

import base64
import math
import re
from decimal import Decimal

Scalar = str | int | float | bool | None

_WORDS: dict[str, Scalar] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "null ~"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_STANDARD_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}


def plain_value(text: str) -> Scalar:
    """Raises ValueError for a number that JSON cannot hold."""
    if not text or text in _WORDS:
        return _WORDS.get(text)
    if text[0] not in "+-.0123456789":
        return text
    if _NOT_FINITE.fullmatch(text):
        raise ValueError(f"{text} is not a number that JSON can hold; quote it")
    digits = text.replace("_", "")
    if found := _INTEGER.fullmatch(digits):
        integer = int(digits, 8 if found["octal"] else 0)
        if -(2**63) <= integer < 2**64:
            return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return through_float(number)
    return text


def through_float(number: float) -> int | float:
    """As Go writes a float in JSON: `1.0` and `1e3` come out as integers."""
    rounded = float(number)
    return int(Decimal(repr(rounded))) if rounded.is_integer() and abs(rounded) < 1e21 else rounded


def tagged_value(tag: str, text: str) -> Scalar:
    """Raises ValueError if the text does not fit. Any tag but the standard ones gives a string."""
    name = tag.removeprefix(_STANDARD_TAG)
    if name == "binary":
        return base64.b64decode(text).decode(errors="replace")
    if name not in _TAGGED_TYPES:
        return text
    if type(value := plain_value(text)) not in _TAGGED_TYPES[name]:
        raise ValueError(f"{text[:40]!r} is not a !!{name}")
    return value
