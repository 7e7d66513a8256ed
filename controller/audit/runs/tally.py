"""Adding up the index entries of many runs.

Runs with the same layout are rows of one table, whose columns are slices of one array. So nothing is done in Python
for each step of each run, except where it has failed.
"""

import itertools
import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import msgspec

from tiphys.controller.audit.runs.statistics import CauseGroup, Loss, Outcomes, Period, PipelineFigures, StepFigures
from tiphys.controller.model.phases import Phase
from tiphys.controller.service.index.identity import Pipeline, pipeline_in
from tiphys.controller.service.index.stored import DURATION, FINISHED, FIRST_STEP, Failures, Layout, unpack
from tiphys.store.index.interface import Measures

_decode_layout = msgspec.json.Decoder(Layout).decode
_decode_failures = msgspec.json.Decoder(list[Failures]).decode


class _Table:
    """The runs of one period that have one layout."""

    def __init__(self, layout: Layout, packed: bytearray) -> None:
        self.layout = layout
        self._numbers = unpack(packed)
        self._passes = sum(step.passed for step in layout.steps)
        self._width = FIRST_STEP + 2 * self._passes
        self.runs, rest = divmod(len(self._numbers), self._width)
        if rest:
            raise ValueError("the numbers of an entry do not fit its layout")

    def column(self, number: int) -> "array[int]":
        return self._numbers[number :: self._width]

    def passes(self) -> Iterator[tuple[str, range, range]]:
        """Each step, with the numbers of the columns of its durations and of its inputs."""
        first = FIRST_STEP
        for step in self.layout.steps:
            end = first + step.passed
            yield step.step, range(first, end), range(first + self._passes, end + self._passes)
            first = end


_Failed = tuple[int, int, Failures]  # After its run's end and position.


@dataclass(slots=True)
class _PipelineTally:
    namespace: str
    pipeline: Pipeline
    current: list[tuple[Layout, bytearray]] = field(default_factory=list)
    previous: list[tuple[Layout, bytearray]] = field(default_factory=list)
    # By step, kind and subject.
    failures: defaultdict[tuple[str, str, str], list[_Failed]] = field(default_factory=lambda: defaultdict(list))


class Tally:
    """Takes the runs of a period and of the one before, in any order. A damaged entry makes it raise."""

    def __init__(self, period: Period) -> None:
        self.unreadable = 0
        self._since = period.since
        self._pipelines: dict[tuple[str, str], _PipelineTally] = {}
        self._by_layout: dict[str, tuple[_PipelineTally, bytearray, bytearray]] = {}

    def add(self, runs: Iterable[Measures]) -> None:
        for finished, position, layout, numbers, exceptions in runs:
            if not layout:
                self.unreadable += 1
                continue
            tally, current, previous = self._by_layout.get(layout) or self._begin_table(layout)
            if finished < self._since:
                previous += numbers
                continue
            current += numbers
            if exceptions:
                for failures in _decode_failures(exceptions):
                    tally.failures[failures.step, failures.kind, failures.subject].append(
                        (finished, position, failures)
                    )

    def _begin_table(self, text: str) -> tuple[_PipelineTally, bytearray, bytearray]:
        layout = _decode_layout(text)
        if (key := (layout.namespace, layout.series)) not in self._pipelines:
            if not (pipeline := pipeline_in(layout.series)):
                raise ValueError("an entry has no pipeline")
            self._pipelines[key] = _PipelineTally(layout.namespace, pipeline)
        tally, current, previous = self._by_layout[text] = self._pipelines[key], bytearray(), bytearray()
        tally.current.append((layout, current))
        tally.previous.append((layout, previous))
        return tally, current, previous

    def figures(self) -> tuple[list[PipelineFigures], list[CauseGroup]]:
        """Of the pipelines that have runs in the period, in the order of their names."""
        pipelines = []
        causes: dict[tuple[object, ...], CauseGroup] = {}
        for _, tally in sorted(self._pipelines.items()):
            if not any(packed for _, packed in tally.current):
                continue
            losses = defaultdict[str, Loss](Loss)
            for (step, kind, subject), failed in sorted(tally.failures.items()):
                group = _group_of(tally, failed)
                losses[step].add(group.lost)
                key = (kind, subject) if subject else (kind, tally.namespace, tally.pipeline, step)
                if causes.setdefault(key, group) is not group:
                    causes[key].add(group)
            pipelines.append(_figures_of(tally, losses))
        return pipelines, list(causes.values())


def _group_of(tally: _PipelineTally, failed: list[_Failed]) -> CauseGroup:
    times, positions, failures = zip(*failed, strict=True)
    last, position, example = max(failed)  # No two have the same position.
    usage: dict[str, int] = {}
    for each in failures:
        for resource, seconds in each.usage.items():
            usage[resource] = usage.get(resource, 0) + seconds
    return CauseGroup(
        kind=example.kind,
        subject=example.subject,
        step="" if example.subject else example.step,
        host=example.host if len({each.host for each in failures}) == 1 else "",
        first=min(times),
        last=last,
        text=example.text,
        position=position,
        runs=set(positions),
        failed_runs=sum([each.is_fatal for each in failures]),
        pipelines={(tally.namespace, tally.pipeline)},
        lost=Loss(sum([each.attempts for each in failures]), sum([each.lost for each in failures]), usage),
    )


def _figures_of(tally: _PipelineTally, losses: defaultdict[str, Loss]) -> PipelineFigures:
    current = [_Table(layout, packed) for layout, packed in tally.current if packed]
    previous = [_Table(layout, packed) for layout, packed in tally.previous if packed]
    before = _step_outcomes(previous)
    steps = {
        name: StepFigures(name, current=outcomes, previous=before.get(name, Outcomes()), lost=losses[name])
        for name, outcomes in sorted(_step_outcomes(current).items())
    }
    figures = PipelineFigures(
        tally.namespace,
        tally.pipeline,
        list(steps.values()),
        current=_run_outcomes(current),
        previous=_run_outcomes(previous),
        flaky=_count_flaky(tally, current, steps),
    )
    for step in figures.steps:
        figures.lost.add(step.lost)
    return figures


def _count_flaky(tally: _PipelineTally, tables: list[_Table], steps: dict[str, StepFigures]) -> int:
    """Fills in that of each step, and returns how many runs had a flaky step."""
    failed_on = defaultdict[str, set[int]](set)
    for (name, _, _), failed in tally.failures.items():
        failed_on[name].update([inputs for _, _, each in failed for inputs in each.unresolved])
    last_passes = _last_passes(tables, failed_on)
    runs = set[int]()
    for (name, _, _), failed in tally.failures.items():
        if step := steps.get(name):
            within = [position for _, position, each in failed for _ in range(each.flaky)]
            later = [
                position
                for finished, position, each in failed
                for inputs in each.unresolved
                if last_passes.get(inputs, 0) > finished
            ]
            step.flaky += len(within) + len(later)
            step.flaky_across_runs += len(later)
            runs.update(within, later)
    return len(runs)


def _run_outcomes(tables: list[_Table]) -> Outcomes:
    passed = (table.column(DURATION) for table in tables if table.layout.phase is Phase.SUCCEEDED)
    failed = sum(table.runs for table in tables if table.layout.phase is not Phase.SUCCEEDED)
    return _outcomes(itertools.chain.from_iterable(passed), failed)


def _step_outcomes(tables: list[_Table]) -> dict[str, Outcomes]:
    durations: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))
    failed = Counter[str]()
    for table in tables:
        for step in table.layout.steps:
            failed[step.step] += step.failed * table.runs
        for name, columns, _ in table.passes():
            for number in columns:
                durations[name] += table.column(number)
    return {name: _outcomes(durations[name], count) for name, count in failed.items()}


def _outcomes(durations: Iterable[int], failed: int) -> Outcomes:
    """The 95th percentile is by nearest rank, so it is a duration that was seen."""
    if not (count := len(ordered := sorted(durations))):
        return Outcomes(failed, failed)
    median = (ordered[(count - 1) // 2] + ordered[count // 2]) / 2
    return Outcomes(count + failed, failed, median, ordered[math.ceil(count * 95 / 100) - 1])


def _last_passes(tables: list[_Table], wanted: dict[str, set[int]]) -> dict[int, int]:
    """For the inputs on which a step has failed, when the last run finished in which it passed on them."""
    last: dict[int, int] = {}
    for table in tables:
        finished = table.column(FINISHED)
        for name, _, columns in table.passes():
            if failed_on := wanted.get(name):
                for digests in map(table.column, columns):
                    passes = zip(digests, finished, strict=True)
                    for inputs, time in itertools.compress(passes, map(failed_on.__contains__, digests)):
                        if time > last.get(inputs, 0):
                            last[inputs] = time
    return last
