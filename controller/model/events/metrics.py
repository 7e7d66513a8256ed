"""The events of the metrics that workflows and templates declare."""

from tiphys.controller.model.events.workflow import Decision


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
