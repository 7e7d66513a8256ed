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
from typing import NamedTuple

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


class _Unresolved(NamedTuple):
    """A step that failed, and did not pass on these inputs within its run."""

    inputs: int
    finished: int
    position: int


@dataclass(slots=True)
class _StepTally:
    lost: Loss = field(default_factory=Loss)
    flaky: int = 0
    unresolved: list[_Unresolved] = field(default_factory=list)


@dataclass(slots=True)
class _PipelineTally:
    namespace: str
    pipeline: Pipeline
    current: list[tuple[Layout, bytearray]] = field(default_factory=list)
    previous: list[tuple[Layout, bytearray]] = field(default_factory=list)
    steps: defaultdict[str, _StepTally] = field(default_factory=lambda: defaultdict(_StepTally))
    flaky_runs: set[int] = field(default_factory=set)


class Tally:
    """Takes the runs of a period and of the one before, in any order. It raises `ValueError` for a damaged entry."""

    def __init__(self, period: Period) -> None:
        self.unreadable = 0
        self._since = period.since
        self._pipelines: dict[tuple[str, str], _PipelineTally] = {}
        self._by_layout: dict[str, tuple[_PipelineTally, bytearray, bytearray]] = {}
        self._causes: dict[tuple[str, ...], CauseGroup] = {}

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
                    self._add_failures(tally, failures, finished, position)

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

    def _add_failures(self, tally: _PipelineTally, failures: Failures, finished: int, position: int) -> None:
        step = tally.steps[failures.step]
        step.lost.add(failures.attempts, failures.lost, failures.usage)
        if failures.flaky:
            step.flaky += failures.flaky
            tally.flaky_runs.add(position)
        for inputs in failures.unresolved:
            step.unresolved.append(_Unresolved(inputs, finished, position))
        key: tuple[str, ...] = failures.kind, failures.subject
        if not failures.subject:
            key += tally.namespace, tally.pipeline.kind, tally.pipeline.name, failures.step
        if (group := self._causes.get(key)) is None:
            own_step = "" if failures.subject else failures.step
            group = CauseGroup(failures.kind, failures.subject, own_step, failures.host, finished, finished)
            self._causes[key] = group
        group.add(failures, finished, position)
        group.pipelines.add((tally.namespace, tally.pipeline))

    def causes(self) -> list[CauseGroup]:
        return [self._causes[key] for key in sorted(self._causes)]

    def pipelines(self) -> list[PipelineFigures]:
        """Those that have runs in the period."""
        tallies = (self._pipelines[key] for key in sorted(self._pipelines))
        return [_figures_of(tally) for tally in tallies if any(packed for _, packed in tally.current)]


def _figures_of(tally: _PipelineTally) -> PipelineFigures:
    current = [_Table(layout, packed) for layout, packed in tally.current if packed]
    previous = [_Table(layout, packed) for layout, packed in tally.previous if packed]
    steps_before = _step_outcomes(previous)
    last_passes = _last_passes(current, tally)
    flaky_runs = set(tally.flaky_runs)
    steps = []
    lost = Loss()
    for name, outcomes in sorted(_step_outcomes(current).items()):
        step = tally.steps[name]
        passed_later = [each.position for each in step.unresolved if last_passes.get(each.inputs, 0) > each.finished]
        flaky_runs.update(passed_later)
        lost.add(step.lost.attempts, step.lost.time, step.lost.usage)
        before = steps_before.get(name, Outcomes())
        flaky = step.flaky + len(passed_later)
        steps.append(
            StepFigures(name, len(passed_later), current=outcomes, previous=before, flaky=flaky, lost=step.lost)
        )
    return PipelineFigures(
        tally.namespace,
        tally.pipeline,
        steps,
        current=_run_outcomes(current),
        previous=_run_outcomes(previous),
        flaky=len(flaky_runs),
        lost=lost,
    )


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


def _last_passes(tables: list[_Table], tally: _PipelineTally) -> dict[int, int]:
    """For the inputs on which a step has failed, when the last run finished in which it passed on them."""
    last: dict[int, int] = {}
    wanted = {name: {each.inputs for each in step.unresolved} for name, step in tally.steps.items()}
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
