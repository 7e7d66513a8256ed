"""Sprig's string and regular expression functions. The string that they work on usually comes last."""

import re
import string
from collections.abc import Callable
from itertools import islice
from typing import Any

from tiphys.controller.expressions.cel.functions import Library
from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.expr.library import strings
from tiphys.controller.expressions.expr.library.sprig.values import or_else
from tiphys.controller.expressions.go import regexes
from tiphys.controller.expressions.go.printf import go_quote
from tiphys.controller.expressions.go.values import from_bytes, go_string, to_bytes
from tiphys.controller.expressions.limits import check_length, running, spend

FUNCTIONS = Library("sprig.", nil_is_zero=True)

_WORD_START = re.compile(r"\b\w")
_CASE_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[-_\s]")
_NUMBER_WORD = re.compile(r"(?<=[A-Za-z])[0-9]++[a-z][a-z0-9]*")  # the 2xx of http2xx
_REGEX_SPECIAL = re.compile(r"[\\.+*?()|\[\]{}^$]")


def _unary(change: Callable[[str], Any], characters_per_step: int = 128) -> Callable[[str], Any]:
    def apply(text: str) -> Any:
        spend(len(text) // characters_per_step)
        return change(text)

    return apply


def _swapped(change: Callable[[str, str], Any]) -> Callable[[str, str], Any]:
    def apply(argument: str, text: str) -> Any:
        return change(text, argument)

    return apply


def _delimited(text: str, delimiter: str) -> str:
    return _CASE_BOUNDARY.sub(delimiter, _NUMBER_WORD.sub(r" \g<0>", text)).lower()


FUNCTIONS.add("trim", _unary(strings.trim))
FUNCTIONS.add("upper", strings.upper)
FUNCTIONS.add("lower", strings.lower)
FUNCTIONS.add("title", _unary(lambda text: _WORD_START.sub(lambda found: strings.upper(found[0]), text), 2))
FUNCTIONS.add("nospace", _unary(lambda text: "".join(text.split()), 16))
FUNCTIONS.add("initials", _unary(lambda text: "".join(word[0] for word in text.split()), 8))
FUNCTIONS.add("snakecase", _unary(lambda text: _delimited(text, "_"), 2))
FUNCTIONS.add("kebabcase", _unary(lambda text: _delimited(text, "-"), 2))
FUNCTIONS.add("regexQuoteMeta", _unary(lambda text: _REGEX_SPECIAL.sub(r"\\\g<0>", text), 1))
FUNCTIONS.add("trimAll trimall", _swapped(strings.trim))
FUNCTIONS.add("trimPrefix", _swapped(str.removeprefix))
FUNCTIONS.add("trimSuffix", _swapped(str.removesuffix))
FUNCTIONS.add("contains", _swapped(str.__contains__))
FUNCTIONS.add("hasPrefix", _swapped(str.startswith))
FUNCTIONS.add("hasSuffix", _swapped(str.endswith))
FUNCTIONS.add("splitList", _swapped(strings.split))


@FUNCTIONS.define("toStrings")
def _to_strings(values: Any) -> list[str]:
    items = values if isinstance(values, list) else [values]
    spend(len(items))
    return [go_string(item) for item in items if item is not None]


@FUNCTIONS.define("join")
def _join(separator: str, values: Any) -> str:
    return strings.join(_to_strings(values), separator)


@FUNCTIONS.define("sortAlpha")
def _sort_alpha(values: Any) -> list[str]:
    return sorted(_to_strings(values))


@FUNCTIONS.define("splitn")
def _split_n(separator: str, limit: int, text: str) -> dict[str, str]:
    return {f"_{index}": part for index, part in enumerate(strings.split(text, separator, limit))}


FUNCTIONS.add("split", _swapped(lambda text, separator: _split_n(separator, -1, text)))
FUNCTIONS.add("cat", lambda *values: _join(" ", list(values)))
FUNCTIONS.add("quote", lambda *values: " ".join(map(go_quote, _to_strings(list(values)))))
FUNCTIONS.add("squote", lambda *values: " ".join(f"'{text}'" for text in _to_strings(list(values))))


@FUNCTIONS.define("replace")
def _replace(old: str, new: str, text: str) -> str:
    return strings.replace(text, old, new)


@FUNCTIONS.define("repeat")
def _repeat(times: int, text: str) -> str:
    return strings.repeat(text, times)


@FUNCTIONS.define("trunc")
def _truncate(length: int, text: str) -> str:
    data = to_bytes(text)
    return from_bytes(data[length:] if length < 0 else data[:length])


@FUNCTIONS.define("substr")
def _substring(start: int, stop: int, text: str) -> str:
    data = to_bytes(text)
    if start >= 0 and not 0 <= stop <= len(data):
        stop = len(data)
    if not max(start, 0) <= stop <= len(data):
        raise Failure("the bounds are out of range")
    return from_bytes(data[max(start, 0) : stop])


@FUNCTIONS.define("abbrev")
def _abbreviate(width: int, text: str) -> str:
    return text if width < 4 or len(to_bytes(text)) <= width else _truncate(width - 3, text) + "..."


@FUNCTIONS.define("indent")
def _indent(spaces: int, text: str) -> str:
    margin = strings.repeat(" ", spaces)
    return margin + strings.replace(text, "\n", f"\n{margin}")


@FUNCTIONS.define("nindent")
def _indent_on_new_line(spaces: int, text: str) -> str:
    return "\n" + _indent(spaces, text)


@FUNCTIONS.define("plural")
def _plural(one: str, many: str, count: int) -> str:
    return one if count == 1 else many


def _random_text(alphabet: str) -> Callable[[int], str]:
    def generate(length: int) -> str:
        check_length(length)
        spend(max(length, 0) // 4)
        return "".join(running().random.choices(alphabet, k=length))

    return generate


FUNCTIONS.add("randAlpha", _random_text(string.ascii_letters))
FUNCTIONS.add("randAlphaNum", _random_text(string.ascii_letters + string.digits))
FUNCTIONS.add("randNumeric", _random_text(string.digits))
FUNCTIONS.add("randAscii", _random_text("".join(map(chr, range(32, 127)))))
FUNCTIONS.add("regexMatch", _swapped(lambda text, pattern: or_else(False, regexes.matches, text, pattern)))
FUNCTIONS.add("mustRegexMatch", _swapped(regexes.matches))


@FUNCTIONS.define("regexFindAll mustRegexFindAll")
def _find_all(pattern: str, text: str, limit: int) -> list[str]:
    found = islice(regexes.find_all(text, pattern), None if limit < 0 else limit)
    return [from_bytes(each.group()) for each in found]


@FUNCTIONS.define("regexFind mustRegexFind")
def _find(pattern: str, text: str) -> str:
    return "".join(_find_all(pattern, text, 1))


@FUNCTIONS.define("regexReplaceAll mustRegexReplaceAll")
def _replace_all(pattern: str, text: str, template: str) -> str:
    data = to_bytes(template)
    return regexes.replace_all(text, pattern, lambda found: regexes.expand(data, found))


@FUNCTIONS.define("regexReplaceAllLiteral mustRegexReplaceAllLiteral")
def _replace_all_literally(pattern: str, text: str, replacement: str) -> str:
    data = to_bytes(replacement)
    return regexes.replace_all(text, pattern, lambda _: data)


@FUNCTIONS.define("regexSplit mustRegexSplit")
def _regex_split(pattern: str, text: str, limit: int) -> list[str]:
    if limit == 0 or not text:
        return [""] if limit and pattern else []
    data = to_bytes(text)
    copied = 0
    parts: list[bytes] = []
    for found in regexes.find_all(text, pattern):
        if len(parts) == limit - 1 or found.start() == len(data):
            break
        if found.end() > 0:
            parts.append(data[copied : found.start()])
        copied = found.end()
    return [from_bytes(part) for part in (*parts, data[copied:])]
