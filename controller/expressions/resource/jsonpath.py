"""kubectl's JSONPath templates, such as `{range .items[*]}{.name}{"\\n"}{end}`.

python-jsonpath evaluates the paths, once kubectl's looser way of writing a field has been put in brackets.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import jsonpath
from jsonpath.segments import JSONPathChildSegment
from jsonpath.selectors import IndexSelector

_STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_PIECE = re.compile(rf"""\{{((?:{_STRING}|[^}}"'])*)\}}|([^{{]+)""")
_FIELD_OR_STRING = re.compile(rf"{_STRING}|(?<![\w.])\d+\.\d+|(\.\.?)((?:\\.|[^\s.,\[\]$@(){{}}*=!<>])+)")
_UNEQUAL = re.compile(rf"\?\(\s*(@(?:\[(?:{_STRING}|-?\d+)\])+)\s*!=")

Show = Callable[[Any], str]


def render(template: str, root: Any, show: Show) -> str:
    """Raises ValueError. As in kubectl, a missing field prints nothing, and several matches are joined by spaces."""
    return "".join(_render(_pieces(template), root, root, show))


def check(template: str) -> None:
    """Raises ValueError for what is wrong whatever the object."""
    depth = 0
    for action, _ in _pieces(template):
        if action == "end" and depth:
            depth -= 1
        elif action and action.startswith(("'", '"')):
            _literal(action)
        elif action:
            if _is_range(action):
                depth += 1
            _compiled(action.removeprefix("range").strip())


def _pieces(template: str) -> list[tuple[str | None, str]]:
    """Each is an action in braces, or else None and plain text."""
    pieces: list[tuple[str | None, str]] = []
    position = 0
    while position < len(template):
        if not (piece := _PIECE.match(template, position)):
            raise ValueError(f"the brace or quote at column {position + 1} is not closed")
        pieces.append((None if piece[1] is None else piece[1].strip(), piece[2]))
        position = piece.end()
    return pieces


def _render(pieces: list[tuple[str | None, str]], current: Any, root: Any, show: Show) -> Iterator[str]:
    index = 0
    while index < len(pieces):
        action, text = pieces[index]
        index += 1
        if action is None:
            yield text
        elif action.startswith(("'", '"')):
            yield _literal(action)
        elif _is_range(action):
            end = _end_of_range(pieces, index)
            for item in _find(action.removeprefix("range").strip(), current, root):
                yield from _render(pieces[index:end], item, root, show)
            index = end + 1
        else:
            yield " ".join(map(show, _find(action, current, root)))


def _literal(action: str) -> str:
    return str(json.loads('"' + action[1:-1].replace("\\'", "'") + '"', strict=False))


def _is_range(action: str | None) -> bool:
    return bool(action and re.match(r"range\b", action))


def _end_of_range(pieces: list[tuple[str | None, str]], start: int) -> int:
    depth = 1
    for index in range(start, len(pieces)):
        action, _ = pieces[index]
        if _is_range(action):
            depth += 1
        elif action == "end":
            depth -= 1
        if not depth:
            return index
    return len(pieces)


def _find(path: str, current: Any, root: Any) -> list[Any]:
    compiled = _compiled(path)
    start = root if path.startswith("$") else current
    if not isinstance(start, dict | list):  # The library would parse a string as JSON.
        return [] if compiled.segments else [start]
    matches = list(jsonpath.finditer("$", start))
    for segment in compiled.segments:
        if isinstance(segment, JSONPathChildSegment):
            _check_bounds(segment, [match.obj for match in matches])
            # Of `['a','b']`, kubectl gives every a and then every b.
            matches = [found for each in segment.selectors for match in matches for found in each.resolve(match)]
        else:
            matches = list(segment.resolve(matches))
    return [match.obj for match in matches]


def _check_bounds(segment: JSONPathChildSegment, values: list[Any]) -> None:
    """kubectl forgives a missing key, but not a missing item."""
    for index in (selector.index for selector in segment.selectors if isinstance(selector, IndexSelector)):
        for value in values:
            if isinstance(value, list) and not -len(value) <= index < len(value):
                raise ValueError(f"array index out of bounds: index {index}, length {len(value)}")


def _compiled(path: str) -> jsonpath.JSONPath:
    if path and not path.startswith((".", "[", "$", "@")):
        raise ValueError(f"unrecognized identifier {path!r}: a path starts with a dot")
    standard = _FIELD_OR_STRING.sub(_bracketed, path.lstrip("$@").removesuffix("."))
    standard = re.sub(r"(?<!\.)\.\[", "[", standard).replace("[]", "[0]")
    standard = _UNEQUAL.sub(r"?(\1 && \1 !=", standard)  # To kubectl, an item without the field matches no comparison.
    try:
        compiled = jsonpath.compile(f"${standard}", strict=True)
    except (jsonpath.JSONPathError, RecursionError) as error:
        raise ValueError(f"the path {path!r} is not valid: {error.args[0]}") from error
    assert isinstance(compiled, jsonpath.JSONPath), "the strict syntax has no unions"
    return compiled


def _bracketed(found: re.Match[str]) -> str:
    if found[1] is None:
        return found[0].replace("\\.", ".")
    field = re.sub(r"\\(.)", r"\1", found[2])
    return f"{'..' if found[1] == '..' else ''}[{json.dumps(field)}]"
