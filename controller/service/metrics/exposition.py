"""Turning readings into prometheus_client's metric families, and those into Prometheus's text format."""

import itertools
import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from tiphys.controller.service.metrics.instruments import Cells, Labels, Reading

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_process = ProcessCollector(registry=None)


@dataclass
class _OneFamily(Collector):
    family: Metric

    def collect(self) -> Iterable[Metric]:
        return [self.family]


def exposition(readings: Iterable[Reading]) -> bytes:
    return b"".join([*(_text_of(reading) for reading in readings if reading.series), generate_latest(_process)])


def without_labels(reading: Reading, names: Collection[str]) -> Reading:
    """Series that differed only in those labels are added up."""
    if not names:
        return reading
    merged: dict[Labels, Cells] = {}
    for labels, cells in reading.series:
        kept = tuple(label for label in labels if label[0] not in names)
        merged[kept] = [a + b for a, b in zip(merged[kept], cells, strict=True)] if kept in merged else cells
    return reading._replace(series=list(merged.items()))


def _text_of(reading: Reading) -> bytes:
    if reading.kind == "histogram":
        return generate_latest(_OneFamily(_histogram_family(reading)))
    if reading.kind == "gauge":
        return _text_of_values(GaugeMetricFamily(reading.name, reading.help), reading)
    if reading.name.endswith("_total"):
        return _text_of_values(CounterMetricFamily(reading.name, reading.help), reading)
    # The library would add `_total` to Argo's name, so this counter is written as a gauge, and its type corrected.
    help, _, samples = _text_of_values(GaugeMetricFamily(reading.name, reading.help), reading).split(b"\n", 2)
    return b"\n".join([help, f"# TYPE {reading.name} counter".encode(), samples])


def _text_of_values(family: Metric, reading: Reading) -> bytes:
    """Not by `add_metric`, since the series of a workflow's own metric need not have the same label names."""
    for labels, (value,) in reading.series:
        family.add_sample(reading.name, dict(labels), value)
    return generate_latest(_OneFamily(family))


def _histogram_family(reading: Reading) -> Metric:
    """Not by `add_metric`, which leaves out the sum and the count if a bucket is negative."""
    name = reading.name
    family = HistogramMetricFamily(name, reading.help)
    bounds = [_as_go_writes(bound) for bound in (*reading.buckets, math.inf)]
    for pairs, (*counts, total) in reading.series:
        labels = dict(pairs)
        for bound, count in zip(bounds, itertools.accumulate(counts), strict=True):
            family.add_sample(f"{name}_bucket", labels | {"le": bound}, count)
        family.add_sample(f"{name}_sum", labels, total)
        family.add_sample(f"{name}_count", labels, sum(counts))
    return family


def _as_go_writes(bound: float) -> str:
    """Prometheus 2 tells `le="5"`, which Argo writes, from `le="5.0"`."""
    text: str = floatToGoString(bound)  # type: ignore[no-untyped-call]
    return text.removesuffix(".0")
