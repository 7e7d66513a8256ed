"""Finding and replacing `{{name}}` and `{{=expression}}` in text."""

from collections.abc import Callable, Iterator

from tiphys.controller.expressions.errors import ExpressionError

OPEN, CLOSE = "{{", "}}"

MAX_TEXT_LENGTH = 4 << 20
MAX_NESTING = 10


def find_tags(text: str) -> Iterator[str]:
    """What stands between each pair of braces, trimmed. Of nested tags, only the innermost."""
    position = 0
    while (end := text.find(CLOSE, position)) >= 0:
        if (start := text.find(OPEN, position, end)) >= 0:
            yield text[start + 2 : end].rpartition(OPEN)[2].strip()
        position = end + 2


def replace_tags(text: str, resolve: Callable[[str], str | None]) -> str:
    """`resolve` gets each trimmed tag, and leaves it in place by returning None.

    A tag ends at the first `}}`. In `{{a.{{b}}}}` the inner tag goes first, and then the one that it completes.
    """
    pieces: list[str] = []
    position = length = 0
    while (start := text.find(OPEN, position)) >= 0 and (end := text.find(CLOSE, start + 2)) >= 0:
        replacement, after = _replace_one(text, start, end, resolve)
        pieces += text[position:start], replacement
        position = after
        length += len(replacement)
        if length > MAX_TEXT_LENGTH:
            raise ExpressionError(f"replacing the tags in {text[:60]!r} gives more than {MAX_TEXT_LENGTH} characters")
    return "".join([*pieces, text[position:]])


def _replace_one(text: str, start: int, end: int, resolve: Callable[[str], str | None]) -> tuple[str, int]:
    """The replacement for the tag that opens at `start`, and the position after it."""
    *outer, tag = text[start + 2 : end].split(OPEN, MAX_NESTING)
    while (value := resolve(tag.strip())) is not None:
        next_end = text.find(CLOSE, end + 2) if outer else -1
        if next_end < 0 or OPEN in text[end + 2 : next_end]:
            return "".join(OPEN + piece for piece in outer) + value, end + 2
        tag = outer.pop() + value + text[end + 2 : next_end]
        end = next_end
    return "".join(OPEN + piece for piece in [*outer, tag]) + CLOSE, end + 2
