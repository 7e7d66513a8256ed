"""The metrics that workflows and templates declare, as their authors write them and as events."""

from typing import Literal

from tiphys.controller.model.events.workflow import Decision
from tiphys.controller.model.spec.base import SpecPart, Text


class MetricLabel(SpecPart, frozen=True):
    key: str = ""
    value: str = ""


class CounterSpec(SpecPart, frozen=True):
    value: str = ""


class GaugeSpec(SpecPart, frozen=True):
    value: str = ""
    realtime: bool = False
    operation: Literal["", "Set", "Add", "Sub"] = ""


class HistogramSpec(SpecPart, frozen=True):
    value: str = ""
    buckets: list[Text] = []


class Metric(SpecPart, frozen=True):
    name: str = ""
    help: str = ""
    labels: list[MetricLabel] = []
    when: str = ""
    counter: CounterSpec | None = None
    gauge: GaugeSpec | None = None
    histogram: HistogramSpec | None = None


class Metrics(SpecPart, frozen=True):
    prometheus: list[Metric] = []


class MetricEmitted(Decision):
    KIND = "MetricEmitted"

    node: str
    name: str
    help: str
    kind: str  # counter, gauge or histogram.
    labels: dict[str, str] = {}
    value: float = 0.0
    operation: str = ""  # Of a gauge: Add or Sub.
    buckets: tuple[float, ...] = ()
    since: int | None = None  # A real-time gauge shows the seconds since then, until its node ends.


class MetricRefused(Decision):
    KIND = "MetricRefused"

    node: str
    message: str
