"""Regular expressions, through RE2: Go's syntax, and time linear in the text."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.go.values import from_bytes, to_bytes
from tiphys.controller.expressions.limits import check_length, running

_MAX_PATTERN_LENGTH = 10_000
_MAX_PROGRAM_BYTES = 1 << 20
_FAILED_COMPILATION_STEPS = 30_000
_MAY_READ_AHEAD = re.compile(r"[*+].|\)[*+]|,\}", re.DOTALL)
_REFERENCE = re.compile(rb"\$(?:\$|\{(\w+)\}|(\w+))")


def matches(text: str, pattern: str) -> bool:
    data = to_bytes(text)
    return _prepared(pattern, data).search(data) is not None


def find_all(text: str, pattern: str) -> Iterator[Any]:
    """Matches over the text's bytes. As in Go, an empty match that touches the previous one does not count."""
    data = to_bytes(text)
    regex = _prepared(pattern, data)
    evaluation = running()
    # A search may read to the end of the text before it settles on a short match, unless only its last atom loops.
    rereading = regex.programsize if _MAY_READ_AHEAD.search(pattern) else 0
    position = 0
    previous_end = -1
    while position <= len(data) and (found := regex.search(data, position)):
        evaluation.spend(6 + (len(data) - position) * rereading // 4096)
        start, end = found.span()
        if end > previous_end:
            yield found
        position = previous_end = end
        if start == end:
            position += 1
            while position < len(data) and data[position] & 0xC0 == 0x80:
                position += 1


def replace_all(text: str, pattern: str, replacement: Callable[[Any], bytes]) -> str:
    data = to_bytes(text)
    result = bytearray()
    copied = 0
    for found in find_all(text, pattern):
        result += data[copied : found.start()] + replacement(found)
        check_length(len(result))
        copied = found.end()
    return from_bytes(bytes(result) + data[copied:])


def expand(template: bytes, found: Any) -> bytes:
    """Fill in `$1` and `${name}`. A group that does not exist is empty."""

    def group(reference: re.Match[bytes]) -> bytes:
        name = reference[1] or reference[2]
        if name is None:
            return b"$"
        index = int(name) if name.isdigit() else found.re.groupindex.get(name, found.re.groups + 1)
        text: bytes = (found.group(index) if index <= found.re.groups else None) or b""
        running().spend(3 + len(text) // 64)
        return text

    running().spend(1 + len(template) // 16)
    return _REFERENCE.sub(group, template)


def _prepared(pattern: str, data: bytes) -> Any:
    evaluation = running()
    try:
        regex = _compiled(pattern)
    except Failure:
        evaluation.spend(_FAILED_COMPILATION_STEPS)  # some callers swallow the error, and may come again
        raise
    evaluation.spend_once(f"regex {pattern}", 50 + 20 * len(pattern) + 2 * regex.programsize)
    evaluation.spend(6 + len(data) * regex.programsize // 128)
    return regex


@lru_cache(128)
def _compiled(pattern: str) -> Any:
    import re2

    if len(pattern) > _MAX_PATTERN_LENGTH:
        raise Failure(f"a regular expression is longer than the limit of {_MAX_PATTERN_LENGTH:,} characters")
    options = re2.Options()
    options.log_errors = False
    options.max_mem = _MAX_PROGRAM_BYTES
    try:
        return re2.compile(to_bytes(pattern), options)
    except re2.error as error:
        reason = error.args[0]
        if isinstance(reason, bytes):
            reason = from_bytes(reason)
        raise Failure(f"invalid regular expression: {reason}") from None
