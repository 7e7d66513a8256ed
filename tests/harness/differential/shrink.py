"""Making a case smaller while it still shows its difference."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from tests.harness.api import Object

Location = tuple[str | int, ...]

_AT_ONCE = 12
# Without these a workflow is invalid, or its steps are not the probe.
_ESSENTIAL = {"name", "image", "entrypoint", "templates", "template", "value", "workflow", "path", "mountPath"}


async def shrink(case: Object, still_differs: Callable[[Object], Awaitable[bool]]) -> Object:
    """Removes parts, the largest first. Several are tried at once, since each try takes seconds."""
    needed: set[Location] = set()
    case = _without_unused_templates(case)
    while candidates := sorted((each for each in _parts(case) if each not in needed), key=_by_size(case))[:_AT_ONCE]:
        verdicts = await asyncio.gather(*(still_differs(_without(case, [each])) for each in candidates))
        spare = [each for each, verdict in zip(candidates, verdicts, strict=True) if verdict]
        needed |= set(candidates) - set(spare)
        if len(spare) > 1 and not await still_differs(_without(case, spare)):
            spare = spare[:1]
        if spare:
            smaller = _without(case, spare)
            # Positions in a list change when an item goes.
            kept = {each for each in needed if _at(smaller, each) is not None}
            needed = {each for each in kept if _name_path(case, each) == _name_path(smaller, each)}
            case = smaller
    return case


def _by_size(case: Object) -> Callable[[Location], int]:
    return lambda location: -len(json.dumps(_at(case, location)))


def _parts(value: Any, location: Location = ()) -> Iterator[Location]:
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        if key not in _ESSENTIAL and location[-1:] != ("templates",):
            yield (*location, key)
        yield from _parts(item, (*location, key))


def _at(value: Any, location: Location) -> Any:
    try:
        for key in location:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value


def _name_path(case: Object, location: Location) -> list[Any]:
    """What each list item on the way is: its name, or else itself."""
    items = (_at(case, location[: end + 1]) for end, key in enumerate(location) if isinstance(key, int))
    return [item.get("name", item) if isinstance(item, dict) else item for item in items]


def _without(case: Object, locations: list[Location]) -> Object:
    def copied(value: Any, location: Location) -> Any:
        if isinstance(value, dict):
            return {k: copied(item, (*location, k)) for k, item in value.items() if (*location, k) not in locations}
        if isinstance(value, list):
            return [copied(item, (*location, i)) for i, item in enumerate(value) if (*location, i) not in locations]
        return value

    return _without_unused_templates(copied(case, ()))


def _without_unused_templates(case: Object) -> Object:
    """Generated templates have names that nothing else has, so one that occurs once is never called."""
    text = json.dumps(case)

    def pruned(spec: Object) -> Object:
        used = [each for each in spec.get("templates", ()) if text.count(json.dumps(each["name"])) > 1]
        return spec | {"templates": used} if "templates" in spec else spec

    smaller = {key: pruned(spec) for key, spec in case.items()}
    return case if smaller == case else _without_unused_templates(smaller)
