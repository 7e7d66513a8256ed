"""Writing readings in Prometheus's text format."""

import itertools
import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from tiphys.controller.service.metrics.instruments import Cells, Labels, Reading

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_process = ProcessCollector(registry=None)


@dataclass
class _Single(Collector):
    reading: Reading

    def collect(self) -> Iterable[Metric]:
        name, kind, help, buckets, series = self.reading
        # The library would add `_total` to a counter's name.
        metric = Metric(name, help, "gauge" if kind == "counter" else kind)
        bounds = [_in_go(bound) for bound in (*buckets, math.inf)]
        for pairs, cells in series:
            labels = dict(pairs)
            if kind != "histogram":
                metric.add_sample(name, labels, cells[0])
                continue
            for bound, count in zip(bounds, itertools.accumulate(cells[:-1]), strict=True):
                metric.add_sample(f"{name}_bucket", labels | {"le": bound}, count)
            metric.add_sample(f"{name}_sum", labels, cells[-1])
            metric.add_sample(f"{name}_count", labels, sum(cells[:-1]))
        return [metric]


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
    help, _, samples = generate_latest(_Single(reading)).split(b"\n", 2)
    return b"\n".join([help, f"# TYPE {reading.name} {reading.kind}".encode(), samples])


def _in_go(bound: float) -> str:
    """Prometheus 2 tells `le="5"`, which Argo writes, from `le="5.0"`."""
    text: str = floatToGoString(bound)  # type: ignore[no-untyped-call]
    return text.removesuffix(".0")
