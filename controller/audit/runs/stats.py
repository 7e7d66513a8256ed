"""`tiphys stats`: gathering the runs of a period, from the index and from the events of those that it lacks."""

import msgspec
from msgspec.structs import replace

from tiphys.controller.audit.list_runs import Run, TimeWindow, run_of
from tiphys.controller.audit.runs.indexed_run import damaged_index, entries_from_events, with_entry
from tiphys.controller.audit.runs.selection import RunSelection, pages_of_rows, pages_of_summaries
from tiphys.controller.audit.runs.statistics import DEFAULT_ORDER, Period, Statistics, worst_first
from tiphys.controller.audit.runs.tally import Tally
from tiphys.controller.model.phases import UNSUCCESSFUL, Phase
from tiphys.controller.model.times import SECOND
from tiphys.controller.service.offload import gc_paused
from tiphys.store.index.interface import IndexRow
from tiphys.store.interface import Reader

DEFAULT_LENGTH = 30 * 24 * 3600 * SECOND

_ENDINGS = UNSUCCESSFUL | {Phase.SUCCEEDED}


async def period_of(reader: Reader, window: TimeWindow, now: int) -> Period:
    """An export is asked about long afterwards, so by default its period has all its runs."""
    if window == TimeWindow() and not reader.can_grow:
        runs = [run async for page in pages_of_summaries(reader, RunSelection()) for run in page]
        if ends := [run.summary.finished for run in runs if run.summary.finished is not None]:
            return Period(min(ends), max(ends))
    until = max(now if window.until is None else window.until, 0)
    return Period(max(until - DEFAULT_LENGTH if window.since is None else window.since, 0), until)


async def statistics(reader: Reader, selection: RunSelection, period: Period, order: str = DEFAULT_ORDER) -> Statistics:
    """Of the selected runs that have finished. The selection's phases and window are not used."""
    both = TimeWindow(period.previous.since, period.until)
    selection = replace(selection, phases=_ENDINGS, window=TimeWindow())
    query = selection.index_query()
    tally = Tally(period)
    pending: dict[str, tuple[IndexRow, Run]] = {}
    try:
        async with reader.snapshot():  # Or a run that is indexed meanwhile would count twice, or not at all.
            with gc_paused():
                async for measures in reader.index.measures(query, period.previous.since, period.until):
                    tally.add(measures)
            async for rows in pages_of_rows(reader, query, only_pending=True):
                for row in rows:
                    run = await run_of(reader, row.info)
                    if run.phase in _ENDINGS and run.summary.finished is not None and run.summary.finished in both:
                        pending[row.info.stream.key] = row, run
        async for info, entry in entries_from_events(reader, [row.info for row, _ in pending.values()]):
            row, run = pending[info.stream.key]
            if entry.finished is not None and selection.matches_identity(with_entry(reader, row, run, entry)):
                tally.add([(entry.finished, row.position, entry.layout, entry.numbers, entry.exceptions)])
        with gc_paused():
            pipelines, causes = tally.figures()
    except (TypeError, ValueError, msgspec.DecodeError) as error:
        raise damaged_index(reader, error) from error
    pipelines.sort(key=worst_first(order))
    for each in pipelines:
        each.steps.sort(key=worst_first(order))
    causes.sort(key=lambda group: (-group.failed_runs, -group.lost.attempts, -group.lost.time))
    examples = await reader.index.rows_at(sorted({group.position for group in causes}))
    streams = {row.position: row.info.stream for row in examples}
    for group in causes:
        group.last_run = streams.get(group.position)
    return Statistics(period, pipelines, causes, tally.unreadable)
