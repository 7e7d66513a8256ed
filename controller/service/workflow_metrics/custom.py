"""The metrics that workflows declare. Their authors choose names and labels, so all of it is checked and bounded."""

import functools
import logging
import re
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tiphys.controller.model.events.metrics import MetricEmitted
from tiphys.controller.model.times import SECOND
from tiphys.controller.service.metrics import argo
from tiphys.controller.service.metrics import tiphys as tiphys_metrics
from tiphys.controller.service.metrics.instruments import INSTRUMENTS, Cells, Labels, Reading, empty_cells, record

MAX_METRICS = 500
MAX_SAMPLES = 10_000
MAX_BUCKETS = 100
MAX_CHARACTERS = 1024  # Of a name with its labels, and of a help text.

_is_name = re.compile(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*").fullmatch

logger = logging.getLogger(__name__)


class _Dropped(Exception):
    def __init__(self, why: str, message: str) -> None:
        super().__init__(message)
        self.why = why


@dataclass(slots=True, eq=False)
class _Metric:
    kind: str
    help: str
    buckets: tuple[float, ...]
    series: OrderedDict[Labels, tuple[int, Cells]] = field(default_factory=OrderedDict)  # By the time of their updates.

    @property
    def width(self) -> int:
        """How many samples each series makes."""
        return len(self.buckets) + 3 if self.kind == "histogram" else 1


class CustomMetrics:
    """Keeps the values of workflows' `metrics.prometheus`, within limits.

    A value that conflicts is dropped and counted. Its workflow gets no condition, since a status depends only on the
    workflow's own events.
    """

    def __init__(self) -> None:
        self._metrics: OrderedDict[str, _Metric] = OrderedDict()  # The stalest first.
        self._samples = 0
        self._ttl = 0
        self._buckets: Mapping[str, tuple[float, ...]] = {}

    def configure(self, ttl: int, buckets: Mapping[str, tuple[float, ...]]) -> None:
        for name in list(self._metrics):
            if self._metrics[name].kind == "histogram" and buckets.get(name) != self._buckets.get(name):
                self._forget(name)
        self._ttl = ttl
        self._buckets = buckets

    def emitted(self, event: MetricEmitted, now: int) -> None:
        try:
            labels = _labels_of(event)
            metric = self._metric_for(event)
        except _Dropped as refusal:
            tiphys_metrics.custom_dropped.add(refusal.why)
            _warn_once(event.name[:100], str(refusal))
        else:
            if event.since is None:  # A real-time gauge is read from its workflow's state.
                self._update(metric, labels, event, now)

    def read(self, live: Iterable[MetricEmitted], now: int) -> list[Reading]:
        self._expire(now)
        running: dict[_Metric, dict[Labels, Cells]] = {}
        for _, event in zip(range(MAX_SAMPLES), live, strict=False):
            try:
                labels = _labels_of(event)
                seconds = (now - (event.since or now)) / SECOND
                running.setdefault(self._metric_for(event), {})[labels] = [seconds]
            except _Dropped:
                continue  # It was counted when it was emitted.
        readings = []
        for name, metric in self._metrics.items():
            series = {labels: cells[:] for labels, (_, cells) in metric.series.items()} | running.get(metric, {})
            readings.append(Reading(name, metric.kind, metric.help, metric.buckets, list(series.items())))
        return readings

    def _metric_for(self, event: MetricEmitted) -> _Metric:
        name = argo.PREFIX + event.name
        metric = self._metrics.get(name) or self._define(name, event)
        if metric.kind != event.kind:
            raise _Dropped("conflict", f"it is a {metric.kind} already")
        if metric.help != event.help:
            raise _Dropped("conflict", f"its help is {metric.help[:100]!r} already")
        self._metrics.move_to_end(name)
        return metric

    def _define(self, name: str, event: MetricEmitted) -> _Metric:
        if len(event.buckets) > MAX_BUCKETS or len(event.help) > MAX_CHARACTERS:
            raise _Dropped("invalid", f"it has over {MAX_BUCKETS} buckets, or over {MAX_CHARACTERS} characters of help")
        if taken := self._clash(name, event.kind):
            raise _Dropped("conflict", f"{taken} exists already")
        if len(self._metrics) >= MAX_METRICS:
            tiphys_metrics.custom_dropped.add("evicted", amount=self._forget(next(iter(self._metrics))))
        buckets = self._buckets.get(name) or event.buckets or argo.DEFAULT_BUCKETS
        self._metrics[name] = metric = _Metric(event.kind, event.help, buckets if event.kind == "histogram" else ())
        return metric

    def _clash(self, name: str, kind: str) -> str | None:
        """A histogram takes the names of its samples too."""
        if name in INSTRUMENTS:
            return name
        for suffix in ("_bucket", "_count", "_sum"):
            if kind == "histogram" and self._kind_of(name + suffix):
                return name + suffix
            if self._kind_of(name.removesuffix(suffix)) == "histogram":
                return name.removesuffix(suffix)
        return None

    def _kind_of(self, name: str) -> str | None:
        found = INSTRUMENTS.get(name) or self._metrics.get(name)
        return found.kind if found else None

    def _update(self, metric: _Metric, labels: Labels, event: MetricEmitted, now: int) -> None:
        if earlier := metric.series.pop(labels, None):
            cells = earlier[1]
        else:
            cells = empty_cells(metric.buckets) if metric.kind == "histogram" else [0.0]
            self._samples += metric.width
        metric.series[labels] = now, cells
        if metric.kind == "histogram":
            record(cells, metric.buckets, event.value)
        elif metric.kind == "counter" or event.operation:
            cells[0] += -event.value if event.operation == "Sub" else event.value
        else:
            cells[0] = event.value
        while self._samples > MAX_SAMPLES:  # The largest gives way, so one careless label costs no other metric.
            self._drop_stalest(max(self._metrics.values(), key=lambda each: len(each.series) * each.width))
            tiphys_metrics.custom_dropped.add("evicted")

    def _expire(self, now: int) -> None:
        for name, metric in list(self._metrics.items()) if self._ttl else ():
            while metric.series and now - next(iter(metric.series.values()))[0] > self._ttl:
                self._drop_stalest(metric)
                if not metric.series:
                    del self._metrics[name]

    def _drop_stalest(self, metric: _Metric) -> None:
        metric.series.popitem(last=False)
        self._samples -= metric.width

    def _forget(self, name: str) -> int:
        metric = self._metrics.pop(name)
        self._samples -= len(metric.series) * metric.width
        return len(metric.series)


def _labels_of(event: MetricEmitted) -> Labels:
    """To Prometheus, an empty label is no label."""
    size = len(event.name)
    for name, value in event.labels.items():
        size += len(name) + len(value)
        if not _is_name(name) or (name == "le" and event.kind == "histogram"):
            raise _Dropped("invalid", f"{name[:100]!r} cannot be a label")
    if size > MAX_CHARACTERS:
        raise _Dropped("invalid", f"its name and labels have over {MAX_CHARACTERS} characters")
    if not _is_name(event.name):
        raise _Dropped("invalid", "a name has only letters, digits and _")
    return tuple(sorted(label for label in event.labels.items() if label[1]))


@functools.lru_cache(maxsize=MAX_METRICS)
def _warn_once(name: str, message: str) -> None:
    logger.warning("metric %r is left out: %s", name, message)
