"""The `metrics` of workflows and templates, as authors write them."""

from typing import Literal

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
