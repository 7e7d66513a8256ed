"""Where the values of counters, gauges and histograms are kept between scrapes.

A scrape turns them into prometheus_client's metric families, in `exposition`. The library's own `Counter`, `Gauge` and
`Histogram` cannot hold them:

- Its counters all end in `_total`, and many of Argo's do not.
- Its histograms write `le="5.0"` where Argo writes `le="5"`, and `histogramBuckets` could not change them.
- It sets no limit on series, and users choose the values of many labels.
- A labelled update takes a lock and costs about ten times as much, and each commit makes eight or more.
- Workers update these, so `tiphys run` would pay for importing the library, and never serve a scrape.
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
    """One metric, with a series for each key of label values. Making one adds it to `INSTRUMENTS`."""

    kind: str
    buckets: tuple[float, ...] = ()

    def __init__(self, name: str, help: str, *labels: str) -> None:
        self.name = name
        self.help = help
        self.labels = labels
        self.series: dict[Key, Cells] = {}
        self.reset()
        INSTRUMENTS[name] = self

    def reset(self) -> None:
        self.series = {} if self.labels else {(): self._empty()}

    def expect(self, *key: str) -> None:
        """Show a zero. `increase()` cannot see the step with which a series begins."""
        if key not in self.series:
            self._new_series(key)

    def read(self) -> Reading:
        series = [(tuple(zip(self.labels, key, strict=True)), cells[:]) for key, cells in self.series.copy().items()]
        return Reading(self.name, self.kind, self.help, self.buckets, series)

    def _new_series(self, key: Key) -> Cells:
        if len(self.series) >= MAX_SERIES:
            key = tuple(OTHER if name in _OPEN_LABELS else value for name, value in zip(self.labels, key, strict=True))
        return self.series.setdefault(key, self._empty())

    def _empty(self) -> Cells:
        return [0.0]


class Counter(Instrument):
    kind = "counter"

    def add(self, *key: str, amount: float = 1) -> None:
        (self.series.get(key) or self._new_series(key))[0] += amount


class Gauge(Instrument):
    kind = "gauge"

    def set(self, value: float, *key: str) -> None:
        (self.series.get(key) or self._new_series(key))[0] = value

    def replace_all(self, values: Iterable[tuple[Key, float]]) -> None:
        """Keep these series and no others. Values with the same key add up."""
        self.series = {}
        for key, value in values:
            (self.series.get(key) or self._new_series(key))[0] += value


class Histogram(Instrument):
    kind = "histogram"

    def __init__(self, name: str, help: str, buckets: tuple[float, ...], *labels: str) -> None:
        self.buckets = self._default_buckets = buckets
        super().__init__(name, help, *labels)

    def observe(self, value: float, *key: str) -> None:
        record(self.series.get(key) or self._new_series(key), self.buckets, value)

    def use_buckets(self, buckets: tuple[float, ...]) -> None:
        """With none, the default ones. A change starts the counts again."""
        if (buckets := buckets or self._default_buckets) != self.buckets:
            self.buckets = buckets
            self.reset()

    def _empty(self) -> Cells:
        return empty_cells(self.buckets)


INSTRUMENTS: dict[str, Instrument] = {}
