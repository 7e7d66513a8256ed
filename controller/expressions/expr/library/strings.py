"""The builtins for strings. Offsets count bytes, as Go's do."""

from typing import Any

from tiphys.controller.expressions.cel.functions import Library
from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.expr.operators import as_index
from tiphys.controller.expressions.go.values import to_bytes
from tiphys.controller.expressions.limits import check_items, check_length, spend

FUNCTIONS = Library()

# Python would also strip the four ASCII separators.
_SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


@FUNCTIONS.define("trim")
def trim(text: str, characters: str = _SPACES) -> str:
    spend(len(text) * len(characters) // 8192)
    return text.strip(characters)


@FUNCTIONS.define("trimPrefix")
def _trim_prefix(text: str, prefix: str = " ") -> str:
    return text.removeprefix(prefix)


@FUNCTIONS.define("trimSuffix")
def _trim_suffix(text: str, suffix: str = " ") -> str:
    return text.removesuffix(suffix)


@FUNCTIONS.define("upper")
def upper(text: str) -> str:
    """Go maps one character to one, so ß stays."""
    if len(result := text.upper()) == len(text):
        return result
    spend(len(text) // 4)
    return "".join(each.upper() if len(each.upper()) == 1 else each for each in text)


@FUNCTIONS.define("lower")
def lower(text: str) -> str:
    # Python treats these two by their context, and Go does not.
    return text.replace("\u03a3", "\u03c3").replace("\u0130", "i").lower()


@FUNCTIONS.define("split")
def split(text: str, separator: str, limit: int | float = -1) -> list[str]:
    if (count := as_index(limit)) == 0:
        return []
    if separator:
        check_items(text.count(separator) if count < 0 else min(count, text.count(separator)))
        return text.split(separator, max(count - 1, -1))
    check_items(len(text))
    return [*text[: count - 1], text[count - 1 :]] if 0 < count < len(text) else list(text)


@FUNCTIONS.define("splitAfter")
def _split_after(text: str, separator: str, limit: int | float = -1) -> list[str]:
    parts = split(text, separator, limit)
    return [part + separator for part in parts[:-1]] + parts[-1:]


@FUNCTIONS.define("replace")
def replace(text: str, old: str, new: str, limit: int | float = -1) -> str:
    found = text.count(old)
    count = found if limit < 0 else min(as_index(limit), found)
    check_length(len(text) + count * (len(new) - len(old)))
    spend(count // 32)
    return text.replace(old, new, count)


@FUNCTIONS.define("repeat")
def repeat(text: str, times: int | float) -> str:
    if times < 0:
        raise Failure("the count is negative")
    check_length(len(text) * as_index(times))
    return text * as_index(times)


@FUNCTIONS.define("join")
def join(items: list[Any], separator: str = "") -> str:
    if not all(isinstance(item, str) for item in items):
        raise Failure("every item must be a string")
    check_length(sum(map(len, items)) + len(separator) * len(items))
    return separator.join(items)


@FUNCTIONS.define("indexOf")
def _index_of(text: str, part: str) -> int:
    return to_bytes(text).find(to_bytes(part))


@FUNCTIONS.define("lastIndexOf")
def _last_index_of(text: str, part: str) -> int:
    # rfind can take quadratic time; find cannot.
    data, wanted = to_bytes(text), to_bytes(part)
    from_end = data[::-1].find(wanted[::-1])
    return -1 if from_end < 0 else len(data) - from_end - len(wanted)


@FUNCTIONS.define("hasPrefix")
def _has_prefix(text: str, prefix: str) -> bool:
    return text.startswith(prefix)


@FUNCTIONS.define("hasSuffix")
def _has_suffix(text: str, suffix: str) -> bool:
    return text.endswith(suffix)
