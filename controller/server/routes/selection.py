"""The query parameters that select runs, as the options of `tiphys list` do."""

import time
from datetime import UTC, datetime
from typing import Annotated

from fastapi import Depends, Query

from tiphys.controller.audit.list_runs import INTERRUPTED, TimeWindow
from tiphys.controller.audit.runs.label_selector import parse_label_selector
from tiphys.controller.audit.runs.selection import RunSelection
from tiphys.controller.durations import UNITS_WITH_DAYS, parse_nanoseconds
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.times import SECOND
from tiphys.controller.server.access.caller import Right
from tiphys.controller.server.dependencies import Listing
from tiphys.controller.server.errors import Refusal

_PHASES = {each.lower(): each for each in (*map(str, Phase), INTERRUPTED)}
_MAX_VALUES = 100
_TIME = "An ISO 8601 time, or a duration ago, as in 8h."


def _time(text: str | None) -> int | None:
    if not text:
        return None
    try:
        if text[-1].islower():
            return int(time.time() * SECOND) - min(abs(parse_nanoseconds(text, UNITS_WITH_DAYS)) // 10**6, 1 << 50)
        parsed = datetime.fromisoformat(text)
        return round(parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp() * SECOND)
    except (ValueError, OverflowError):
        raise Refusal(f"{text!r} is not a time, such as 2026-03-01T02:30:00Z, or 8h for that long ago") from None


async def _selection(
    view: Listing,
    namespace: Annotated[list[str] | None, Query(max_length=_MAX_VALUES)] = None,
    phase: Annotated[list[str] | None, Query(max_length=_MAX_VALUES)] = None,
    selector: Annotated[str, Query(max_length=4096, description="A label selector, as in kubectl.")] = "",
    pipeline: Annotated[str, Query(max_length=512, description="NAME or KIND/NAME.")] = "",
    since: Annotated[str | None, Query(max_length=64, description=_TIME)] = None,
    until: Annotated[str | None, Query(max_length=64, description=_TIME)] = None,
) -> RunSelection:
    namespaces, phases = [*filter(None, namespace or ())], [*filter(None, phase or ())]
    for each in namespaces:
        await view.require(Right.LIST_WORKFLOWS, each)
    if unknown := [each for each in phases if each.lower() not in _PHASES]:
        raise Refusal(f"{unknown[0]!r} is not a phase")
    return RunSelection(
        namespaces or None,
        [_PHASES[each.lower()] for each in phases] or None,
        parse_label_selector(selector),
        pipeline,
        TimeWindow(_time(since), _time(until)),
    )


Selected = Annotated[RunSelection, Depends(_selection, scope="function")]
