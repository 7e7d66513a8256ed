"""Selecting runs by namespace, phase, label, pipeline and time."""

import contextlib
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Collection

from msgspec import Struct
from msgspec.structs import replace

from tiphys.controller.audit.list_runs import Run, TimeWindow, run_of, summary_in
from tiphys.controller.audit.runs.indexed_run import IndexedRun, indexed_run, indexed_runs, runs_with_keys
from tiphys.controller.audit.runs.label_selector import LabelSelector
from tiphys.controller.model.names import CRON_ORIGIN
from tiphys.controller.model.phases import Phase
from tiphys.controller.service.index.identity import STATUS_LABELS, Pipeline, PipelineKind, status_labels
from tiphys.store.index.interface import IndexRow
from tiphys.store.index.query import IndexQuery
from tiphys.store.interface import Reader

RUNS_PER_PAGE = 2000
_SMALLEST_PAGE = 50


class RunSelection(Struct, frozen=True):
    """All that is given must hold. The default is every run, and an empty set of namespaces or phases is none."""

    namespaces: Collection[str] | None = None
    phases: Collection[str] | None = None  # As `Run.phase` gives them.
    selector: LabelSelector = ()  # From `parse_label_selector`.
    pipeline: str = ""  # NAME, or KIND/NAME as `str(Pipeline)` gives it.
    window: TimeWindow = TimeWindow()  # The run was under way at some moment in it.

    @property
    def pipelines(self) -> list[Pipeline]:
        """Those that `pipeline` can mean. A generateName may be given without its last dash."""
        kind, _, name = self.pipeline.partition("/")
        if exact := [Pipeline(each, name) for each in PipelineKind if name and each.lower() == kind.lower()]:
            return exact
        named = [Pipeline(each, self.pipeline) for each in PipelineKind]
        return [*named, Pipeline(PipelineKind.GENERATE_NAME, f"{self.pipeline}-")]

    @property
    def needs_entries(self) -> bool:
        return bool(self.selector or self.pipeline)

    def may_match(self, run: Run) -> bool:
        """By its summary alone."""
        return (self.phases is None or run.phase in self.phases) and run.overlaps(self.window)

    def matches_identity(self, run: IndexedRun) -> bool:
        if self.pipeline and run.pipeline not in self.pipelines:
            return False
        labels = run.all_labels
        return all(requirement.holds(labels) for requirement in self.selector)

    def index_query(self) -> IndexQuery:
        of_status = [each for each in self.selector if each.key in STATUS_LABELS]
        phases = [
            phase.value
            for phase in Phase
            if (self.phases is None or phase in self.phases)
            and all(each.holds(status_labels(phase)) for each in of_status)
        ]
        return IndexQuery(
            namespaces=None if self.namespaces is None else list(map(_as_stored, self.namespaces)),
            except_origin=CRON_ORIGIN,
            series=[_as_stored(str(each)) for each in self.pipelines] if self.pipeline else None,
            statuses=phases if of_status or self.phases is not None else None,
            labels=tuple(each for each in self.selector if each.key not in STATUS_LABELS),
            finished_since=self.window.since,
            started_until=self.window.until,
        )


def _as_stored(text: str) -> str:
    """An argument may hold any bytes."""
    return text.encode(errors="backslashreplace").decode().replace("\0", "\ufffd")


async def select_runs(
    reader: Reader,
    selection: RunSelection,
    *,
    newest_first: bool = False,
    after: int | None = None,
    limit: int | None = None,
) -> list[IndexedRun]:
    """Oldest first by default. For the next page, `after` is the `position` of the last run of this one."""
    runs: list[IndexedRun] = []
    size = RUNS_PER_PAGE if limit is None else min(max(limit, _SMALLEST_PAGE), RUNS_PER_PAGE)
    async with contextlib.aclosing(pages_of_runs(reader, selection, newest_first, after, size)) as pages:
        async for page in pages:
            runs += page
            if limit is not None and len(runs) >= limit:
                break
    return runs[:limit]


async def pages_of_runs(
    reader: Reader, selection: RunSelection, newest_first: bool = False, after: int | None = None, size: int = 0
) -> AsyncGenerator[list[IndexedRun], None]:
    """As `select_runs`, with few in memory at a time. A page may be empty."""
    async for candidates in _pages_of_candidates(reader, selection, newest_first, after, size):
        pending = {row.position for row, _ in candidates if row.is_pending}
        runs = await indexed_runs(reader, candidates)
        yield [run for run in runs if run.position not in pending or selection.matches_identity(run)]


async def pages_of_summaries(reader: Reader, selection: RunSelection) -> AsyncIterator[list[Run]]:
    """The same runs with only their summaries, which is quicker. It reads events only if the selection needs them."""
    async for candidates in _pages_of_candidates(reader, selection):
        unsure = [each for each in candidates if each[0].is_pending] if selection.needs_entries else []
        matching = {run.position for run in await indexed_runs(reader, unsure) if selection.matches_identity(run)}
        left_out = {row.position for row, _ in unsure} - matching
        yield [run for row, run in candidates if row.position not in left_out]


async def _pages_of_candidates(
    reader: Reader, selection: RunSelection, newest_first: bool = False, after: int | None = None, size: int = 0
) -> AsyncIterator[list[tuple[IndexRow, Run]]]:
    """The labels and the pipelines of those that are pending are still to be checked."""
    async for rows in pages_of_rows(reader, selection.index_query(), newest_first, after, size):
        candidates = []
        for row in rows:
            if not row.is_pending:
                candidates.append((row, Run(row.info, summary_in(reader, row.info), False)))
            elif selection.may_match(run := await run_of(reader, row.info)):
                candidates.append((row, run))
        yield candidates


async def pages_of_rows(
    reader: Reader,
    query: IndexQuery,
    newest_first: bool = False,
    after: int | None = None,
    size: int = 0,
    only_pending: bool = False,
) -> AsyncIterator[list[IndexRow]]:
    size = size or RUNS_PER_PAGE
    while rows := await reader.index.page(query, after, size, newest_first, only_pending):
        yield rows
        if len(rows) < size:
            return
        after = rows[-1].position


async def last_success(reader: Reader, run: Run) -> IndexedRun | None:
    """Of the successful runs of the same pipeline and namespace, the last to have started before this one."""
    own = next(iter(await runs_with_keys(reader, [run.info.stream.key])), None)
    if own is None or own.pipeline is None:
        return None
    selection = RunSelection([own.info.stream.namespace], [Phase.SUCCEEDED], pipeline=str(own.pipeline))
    query = selection.index_query()
    before = _start_order(own, own.position)
    async with reader.snapshot():
        row = await reader.index.last_started(query, *before)
        pending = [each async for rows in pages_of_rows(reader, query, only_pending=True) for each in rows]
    best = indexed_run(reader, row, await run_of(reader, row.info)) if row else None
    after = _start_order(best, best.position) if best else (-sys.maxsize, 0)
    found = [(each, await run_of(reader, each.info)) for each in pending]
    later = {
        order: (each, other)
        for each, other in found
        if selection.may_match(other) and after < (order := _start_order(other, each.position)) < before
    }
    for order in sorted(later, reverse=True):
        for candidate in await indexed_runs(reader, [later[order]]):
            if candidate.pipeline == own.pipeline:
                return candidate
    return best


def _start_order(run: Run, position: int) -> tuple[int, int]:
    """Position alone will not do: a recorder finds the runs that were there before it in the order of their names."""
    return sys.maxsize if run.summary.started is None else run.summary.started, position


async def cron_streams(
    reader: Reader,
    selection: RunSelection,
    *,
    newest_first: bool = False,
    after: int | None = None,
    limit: int | None = None,
) -> list[Run]:
    """As `select_runs`, for the streams of CronWorkflows. They have neither labels nor a pipeline."""
    query = replace(RunSelection(selection.namespaces).index_query(), origin=CRON_ORIGIN, except_origin=None)
    found: list[Run] = []
    async for rows in pages_of_rows(reader, query, newest_first, after):
        found += filter(selection.may_match, [await run_of(reader, row.info) for row in rows])
        if limit is not None and len(found) >= limit:
            break
    return found[:limit]
