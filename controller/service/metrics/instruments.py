"""Counters, gauges and histograms as plain dictionaries.

prometheus_client's own take a lock for each update, rename every counter to `_total`, and set no limit on series.
"""

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

MAX_SERIES = 5000
OTHER = "(other)"
# The labels whose values users choose. The code bounds all others.
_OPEN_LABELS = frozenset({"namespace", "name", "lock_name", "kind", "reason", "resource"})

Key = tuple[str, ...]
Labels = tuple[tuple[str, str], ...]
# A counter's or a gauge's one value. For a histogram, each bucket's own count, that of the rest, and then the sum.
Cells = list[float]


class Reading(NamedTuple):
    """A metric at one moment, which is safe to hand to another thread."""

    name: str
    kind: str
    help: str
    buckets: tuple[float, ...]
    series: list[tuple[Labels, Cells]]


def empty_cells(buckets: tuple[float, ...]) -> Cells:
    return [0.0] * (len(buckets) + 2)


def record(cells: Cells, buckets: tuple[float, ...], value: float) -> None:
    cells[bisect_left(buckets, value)] += 1
    cells[-1] += value


class Instrument:
    kind: str
    buckets: tuple[float, ...] = ()

    def __init__(self, name: str, help: str, *labels: str) -> None:
        self.name, self.help, self.labels = name, help, labels
        self.series: dict[Key, Cells] = {}
        self.reset()
        INSTRUMENTS[name] = self

    def reset(self) -> None:
        self.series = {} if self.labels else {(): self._empty()}

    def expect(self, *key: str) -> None:
        """Show a zero. `increase()` cannot see the step with which a series begins."""
        if key not in self.series:
            self._begin(key)

    def read(self) -> Reading:
        series = [(tuple(zip(self.labels, key, strict=True)), cells[:]) for key, cells in self.series.copy().items()]
        return Reading(self.name, self.kind, self.help, self.buckets, series)

    def _begin(self, key: Key) -> Cells:
        if len(self.series) >= MAX_SERIES:
            key = tuple(OTHER if name in _OPEN_LABELS else value for name, value in zip(self.labels, key, strict=True))
        return self.series.setdefault(key, self._empty())

    def _empty(self) -> Cells:
        return [0.0]


class Counter(Instrument):
    kind = "counter"

    def add(self, *key: str, amount: float = 1) -> None:
        (self.series.get(key) or self._begin(key))[0] += amount


class Gauge(Instrument):
    kind = "gauge"

    def set(self, value: float, *key: str) -> None:
        (self.series.get(key) or self._begin(key))[0] = value

    def show(self, values: Iterable[tuple[Key, float]]) -> None:
        """These and no others. Values with the same key add up."""
        self.series = {}
        for key, value in values:
            (self.series.get(key) or self._begin(key))[0] += value


class Histogram(Instrument):
    kind = "histogram"

    def __init__(self, name: str, help: str, buckets: tuple[float, ...], *labels: str) -> None:
        self.buckets = self._usual = buckets
        super().__init__(name, help, *labels)

    def observe(self, value: float, *key: str) -> None:
        record(self.series.get(key) or self._begin(key), self.buckets, value)

    def use_buckets(self, buckets: tuple[float, ...]) -> None:
        """With none, the usual ones. A change starts the counts again."""
        if (buckets := buckets or self._usual) != self.buckets:
            self.buckets = buckets
            self.reset()

    def _empty(self) -> Cells:
        return empty_cells(self.buckets)


INSTRUMENTS: dict[str, Instrument] = {}
