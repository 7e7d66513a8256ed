"""What `tiphys stats` answers, and the orders in which it is worst first. Times are in milliseconds."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tiphys.controller.audit.list_runs import stream_identity
from tiphys.controller.model.times import SECOND, precise, rfc3339
from tiphys.controller.service.index.identity import Pipeline
from tiphys.store.records import Stream


@dataclass(frozen=True, slots=True)
class Period:
    """It includes both its ends. A run belongs to the period in which it finished."""

    since: int
    until: int

    @property
    def previous(self) -> "Period":
        return Period(2 * self.since - self.until, self.since - 1)


@dataclass(slots=True)
class Outcomes:
    """Of a pipeline or a step, in one period. The durations are of the times that it passed."""

    runs: int = 0
    failed: int = 0
    median: float | None = None
    p95: float | None = None

    @property
    def failure_rate(self) -> float | None:
        return self.failed / self.runs if self.runs else None

    def as_json(self) -> dict[str, object]:
        return {
            "runs": self.runs,
            "failed": self.failed,
            "failureRate": self.failure_rate,
            "medianSeconds": None if self.median is None else self.median / SECOND,
            "p95Seconds": None if self.p95 is None else self.p95 / SECOND,
        }


@dataclass(slots=True)
class Loss:
    """What went into failed attempts."""

    attempts: int = 0
    time: int = 0
    usage: dict[str, int] = field(default_factory=dict)  # Argo's `resourcesDuration`.

    def add(self, other: "Loss") -> None:
        self.attempts += other.attempts
        self.time += other.time
        for resource, seconds in other.usage.items():
            self.usage[resource] = self.usage.get(resource, 0) + seconds

    def as_json(self) -> dict[str, object]:
        usage = dict(sorted(self.usage.items()))
        return {"attempts": self.attempts, "seconds": self.time / SECOND, "resourcesDuration": usage}


@dataclass(slots=True, kw_only=True)
class Figures:
    """What is known of both a pipeline and a step."""

    current: Outcomes
    previous: Outcomes
    flaky: int = 0  # Of a pipeline, the runs that had a flaky step.
    lost: Loss = field(default_factory=Loss)

    @property
    def slowdown(self) -> float:
        """By how much the median has grown, as a fraction of what it was."""
        now, before = self.current.median, self.previous.median
        return now / before - 1 if now is not None and before else 0

    def as_json(self) -> dict[str, object]:
        return self.current.as_json() | {
            "flaky": self.flaky,
            "flakyRate": self.flaky / self.current.runs if self.current.runs else None,
            "lost": self.lost.as_json(),
            "previous": self.previous.as_json(),
        }


@dataclass(slots=True)
class StepFigures(Figures):
    step: str
    flaky_across_runs: int = 0  # Those of `flaky` that passed only in a later run.

    def as_json(self) -> dict[str, object]:
        return {"step": self.step, **Figures.as_json(self), "flakyAcrossRuns": self.flaky_across_runs}


@dataclass(slots=True)
class PipelineFigures(Figures):
    namespace: str
    pipeline: Pipeline
    steps: list[StepFigures]

    def as_json(self) -> dict[str, object]:
        steps = [step.as_json() for step in self.steps]
        return {**_pipeline_json(self.namespace, self.pipeline), **Figures.as_json(self), "steps": steps}


@dataclass(slots=True)
class CauseGroup:
    """The failures of one kind that share a subject or, if they have none, a step of one pipeline."""

    kind: str
    subject: str
    step: str  # Empty if there is a subject, and for a failure of the workflow itself.
    host: str  # The Kubernetes node, if every attempt had the same.
    first: int  # When the first and the last of its runs finished.
    last: int
    text: str  # Of the last run.
    position: int  # The last run's.
    runs: set[int]  # Their positions.
    failed_runs: int  # Those that failed because of it.
    pipelines: set[tuple[str, Pipeline]]
    lost: Loss
    last_run: Stream | None = None  # None if retention has just removed it.

    def add(self, other: "CauseGroup") -> None:
        if other.host != self.host:
            self.host = ""
        self.first = min(self.first, other.first)
        if (other.last, other.position) > (self.last, self.position):
            self.last, self.position, self.text = other.last, other.position, other.text
        self.runs |= other.runs
        self.failed_runs += other.failed_runs
        self.pipelines |= other.pipelines
        self.lost.add(other.lost)

    def as_json(self) -> dict[str, object]:
        return {
            "kind": self.kind,
            "subject": self.subject,
            "step": self.step,
            "host": self.host,
            "runs": len(self.runs),
            "failedRuns": self.failed_runs,
            "lost": self.lost.as_json(),
            "pipelines": [_pipeline_json(*each) for each in sorted(self.pipelines)],
            "firstAt": rfc3339(self.first),
            "lastAt": rfc3339(self.last),
            "lastRun": self.last_run and stream_identity(self.last_run),
            "text": self.text,
        }


@dataclass(slots=True)
class Statistics:
    period: Period
    pipelines: list[PipelineFigures]
    causes: list[CauseGroup]
    unreadable: int  # Runs of either period that are left out, since their events cannot be replayed.

    @property
    def runs(self) -> int:
        return sum(each.current.runs for each in self.pipelines)

    @property
    def failed(self) -> int:
        return sum(each.current.failed for each in self.pipelines)

    def as_json(self, limit: int | None = None) -> dict[str, object]:
        return {
            "since": precise(self.period.since),
            "until": precise(self.period.until),
            "previousSince": precise(max(self.period.previous.since, 0)),
            "runs": self.runs,
            "failed": self.failed,
            "unreadable": self.unreadable,
            "pipelines": [each.as_json() for each in self.pipelines[:limit]],
            "causes": [each.as_json() for each in self.causes[:limit]],
        }


def _pipeline_json(namespace: str, pipeline: Pipeline) -> dict[str, object]:
    return {"namespace": namespace, "pipeline": pipeline.name, "pipelineKind": pipeline.kind}


ORDERS: dict[str, Callable[[Figures], float]] = {
    "failed": lambda figures: figures.current.failed,
    "failure-rate": lambda figures: figures.current.failure_rate or 0,
    "flaky": lambda figures: figures.flaky,
    "lost": lambda figures: figures.lost.time,
    "slowdown": lambda figures: figures.slowdown,
}
DEFAULT_ORDER = "failed"


def worst_first(order: str) -> Callable[[Figures], list[float]]:
    """A key to sort by. The other orders break ties."""
    return lambda figures: [-measure(figures) for measure in (ORDERS[order], *ORDERS.values())]
