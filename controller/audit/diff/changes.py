"""The places at which two values differ, leaving out what differs in every run."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tiphys.controller.audit.diff.run_facts import RunFacts, by_name


class Change(Struct, frozen=True):
    """None is a value that is absent. The fields are part of the JSON output."""

    name: str
    before: Any
    after: Any


class Comparer:
    """Compares values of two runs."""

    def __init__(self, before: RunFacts, after: RunFacts) -> None:
        self.before, self.after = before, after
        self._equivalent: set[tuple[str, str]] = set()

    def treat_as_equal(self, before: str, after: str) -> None:
        """For values that are known to follow from which run it is, such as a part of its creation time."""
        self._equivalent.add((before, after))

    def is_same(self, before: Any, after: Any) -> bool:
        return next(self.changes(before, after), None) is None

    def changes(self, before: Any, after: Any, path: str = "") -> Iterator[Change]:
        """Items that have names are matched by them, so that inserting one changes no other."""
        if before == after and type(before) is type(after):
            return
        if isinstance(before, dict) and isinstance(after, dict):
            for key in before | after:
                yield from self.changes(before.get(key), after.get(key), f"{path}.{key}" if path else key)
        elif isinstance(before, list) and isinstance(after, list):
            yield from self._list_changes(before, after, path)
        elif isinstance(before, str) and isinstance(after, str):
            if (before, after) not in self._equivalent and self.before.masked(before) != self.after.masked(after):
                yield Change(path, before, after)
        elif not (_is_empty(before) and _is_empty(after)) and _text(before) != _text(after):
            yield Change(path, before, after)

    def _list_changes(self, before: list[Any], after: list[Any], path: str) -> Iterator[Change]:
        if path.endswith("steps") and all(isinstance(group, list) for group in (*before, *after)):
            groups = [[list(by_name(group)) for group in side] for side in (before, after)]
            before, after = ([step for group in side for step in group] for side in (before, after))
            if _order_of_shared(groups[0], groups[1]) != _order_of_shared(groups[1], groups[0]):
                yield Change(f"{path} (order)", *groups)
        old, new = by_name(before), by_name(after)
        is_named = all(isinstance(each, dict) and "name" in each for each in (*before, *after))
        if is_named and (len(old), len(new)) == (len(before), len(after)):
            for name in old | new:
                yield from self.changes(old.get(name), new.get(name), f"{path}[{name}]")
        elif len(before) == len(after):
            for index, (one, other) in enumerate(zip(before, after, strict=True)):
                yield from self.changes(one, other, f"{path}[{index}]")
        else:
            yield Change(path, before, after)


def _order_of_shared(groups: list[list[str]], others: list[list[str]]) -> list[set[str]]:
    shared = {name for group in others for name in group}
    return [names for group in groups if (names := shared.intersection(group))]


def _is_empty(value: Any) -> bool:
    """Argo's CLI writes `inputs: {}` and the like, where kubectl leaves them out."""
    return all(map(_is_empty, value.values())) if isinstance(value, dict) else value in (None, [])


def _text(value: Any) -> Any:
    """To Argo, `limit: 3` and `limit: "3"` are the same."""
    return str(value).lower() if isinstance(value, bool | int) else value
