"""The tables that `tiphys stats` prints."""

from collections.abc import Iterator, Sequence

from tiphys.controller.audit.runs.statistics import CauseGroup, Figures, Loss, Statistics, worst_first
from tiphys.controller.cli.render.style import counted, format_duration, truncated
from tiphys.controller.cli.render.terminal import align_columns, printable
from tiphys.controller.model.times import SECOND, rfc3339

_FIGURES = ("RUNS", "FAILED", "BEFORE", "FLAKY", "MEDIAN", "P95", "LOST", "LOST CPU")
_CAUSES = ("CAUSE", "SUBJECT OR STEP", "FAILED RUNS", "ATTEMPTS", "PIPELINES", "LOST", "LAST RUN", "WHAT HAPPENED")
_TELLING_ATTEMPTS = 3  # Fewer often share a Kubernetes node by chance.


def stats_tables(statistics: Statistics, order: str, limit: int | None) -> Iterator[str]:
    period = f"from {rfc3339(statistics.period.since)} to {rfc3339(statistics.period.until)}"
    if not statistics.runs:
        yield f"No selected run finished {period}. --since and --until choose another period."
        return
    yield f"{counted(statistics.runs, 'run')} finished {period}, and {statistics.failed:,} failed."
    yield "BEFORE and the changes in brackets compare that with the period of the same length before it."
    pipelines = [(each.namespace, each.pipeline.name, *_figures(each)) for each in statistics.pipelines[:limit]]
    yield from _table(("NAMESPACE", "PIPELINE", *_FIGURES), pipelines, len(statistics.pipelines), "pipeline")
    steps = [(each, step) for each in statistics.pipelines for step in each.steps]
    badness = worst_first(order)
    steps.sort(key=lambda pair: badness(pair[1]))
    rows = [(each.namespace, each.pipeline.name, step.step, *_figures(step)) for each, step in steps[:limit]]
    yield from _table(("NAMESPACE", "PIPELINE", "STEP", *_FIGURES), rows, len(steps), "step")
    yield from _table(_CAUSES, [_cause(each) for each in statistics.causes[:limit]], len(statistics.causes), "cause")


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]], total: int, noun: str) -> Iterator[str]:
    if rows:
        yield ""
        yield from align_columns([headings, *([printable(cell) for cell in row] for row in rows)])
    if total > len(rows):
        yield f"… and {counted(total - len(rows), f'more {noun}')}. --limit 0 shows all."


def _figures(figures: Figures) -> tuple[str, ...]:
    now, before = figures.current, figures.previous
    return (
        f"{now.runs:,}",
        _share(now.failed, now.runs),
        _percentage(before.failed, before.runs) if before.runs else "-",
        _share(figures.flaky, now.runs),
        _against(now.median, before.median),
        _against(now.p95, before.p95),
        _lost(figures.lost),
        format_duration(cpu * SECOND) if (cpu := figures.lost.usage.get("cpu")) else "-",
    )


def _share(part: int, whole: int) -> str:
    return f"{part:,} ({_percentage(part, whole)})" if part else "0"


def _percentage(part: int, whole: int) -> str:
    """Rounding never hides the last failure, or the last success."""
    if part in (0, whole):
        return f"{part / whole:.0%}"
    return f"{min(max(part / whole, 0.001), 0.999):.1%}"


def _against(now: float | None, before: float | None) -> str:
    if now is None:
        return "-"
    change = f" ({round(100 * (now / before - 1)):+}%)" if before else ""
    return format_duration(round(now)) + change


def _lost(loss: Loss) -> str:
    return format_duration(loss.time) if loss.attempts else "-"


def _cause(group: CauseGroup) -> tuple[str, ...]:
    namespace, pipeline = min(group.pipelines)
    where = group.subject or f"{namespace}/{pipeline.name} {group.step}".rstrip()
    if group.host and group.host not in group.subject and group.lost.attempts >= _TELLING_ATTEMPTS:
        where += f", all on {group.host}"
    return (
        group.kind,
        truncated(where, 80),
        f"{group.failed_runs:,}",
        f"{group.lost.attempts:,}",
        f"{len(group.pipelines):,}",
        _lost(group.lost),
        group.last_run.full_name if group.last_run else "-",
        truncated(group.text, 120),
    )
