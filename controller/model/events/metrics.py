"""The metrics that workflows and templates declare, as their authors write them and as events."""

from typing import Literal

from tiphys.controller.model.events.workflow import Decision
from tiphys.controller.model.spec.base import Part, Text


class MetricLabel(Part, frozen=True):
    key: str = ""
    value: str = ""


class Counter(Part, frozen=True):
    value: str = ""


class Gauge(Part, frozen=True):
    value: str = ""
    realtime: bool = False
    operation: Literal["", "Set", "Add", "Sub"] = ""


class Histogram(Part, frozen=True):
    value: str = ""
    buckets: list[Text] = []


class Metric(Part, frozen=True):
    name: str = ""
    help: str = ""
    labels: list[MetricLabel] = []
    when: str = ""
    counter: Counter | None = None
    gauge: Gauge | None = None
    histogram: Histogram | None = None


class Metrics(Part, frozen=True):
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
