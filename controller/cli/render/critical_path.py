"""What `tiphys explain --time` prints."""

import heapq
from collections.abc import Iterator
from itertools import groupby

import click

from tiphys.controller.audit.list_runs import Run
from tiphys.controller.audit.timing.critical_path import Segment, critical_path, critical_path_within, totals_of
from tiphys.controller.audit.timing.stages import RunTiming, Stage, StageKind, step_path
from tiphys.controller.cli.render.style import counted, format_duration, truncated
from tiphys.controller.cli.render.terminal import align_columns, printable
from tiphys.controller.model.phases import UNSUCCESSFUL
from tiphys.controller.model.times import precise

_MAX_ROWS = 40
_MAX_TEXT_LENGTH = 80
_SHORTEST_SHOWN = 50  # Milliseconds. Anything shorter would show as 0.0s.
_BAR_WIDTH = 30

_MEANINGS = {
    StageKind.WAITING: "waiting for a lock, slot or quota",
    StageKind.SCHEDULING: "scheduling pods",
    StageKind.PULLING: "pulling images",
    StageKind.STARTING: "starting containers",
    StageKind.LOADING: "loading inputs",
    StageKind.RUNNING: "running",
    StageKind.SAVING: "saving outputs",
    StageKind.STOPPING: "waiting for pods to stop",
    StageKind.BACKOFF: "backing off between attempts",
    StageKind.SUSPENDED: "suspended",
    StageKind.CLEANUP: "cleaning up",
    StageKind.CONTROLLER: "waiting for the controller",
    StageKind.AWAITING_RETRY: "waiting for a manual retry",
    StageKind.UNKNOWN: "in a way that the log did not see",
}


class CriticalPathView:
    """The critical path of a run, or of the node in it that has the full name `name`."""

    def __init__(self, run: Run, timing: RunTiming, name: str) -> None:
        self._run, self._timing = run, timing
        self._node = node = timing.latest_nodes[name] if name else None
        self._path = critical_path_within(timing, name) if node else critical_path(timing)
        whole = node or timing
        self._start, self._end, self._finished = whole.start, whole.end, whole.finished
        self._totals = totals_of(segment.stage for segment in self._path)

    def as_json(self) -> dict[str, object]:
        return {
            "workflow": self._run.as_json(),
            "node": self._node.name if self._node else "",
            "finished": self._finished,
            "start": precise(self._start),
            "end": precise(self._end),
            "durationMs": self._end - self._start,
            "stagesMs": self._totals,
            "criticalPath": [_segment_as_json(segment) for segment in self._path],
        }

    def lines(self) -> Iterator[str]:
        yield click.style(printable(self._headline()), bold=True)
        if self._path:
            yield from ("", *align_columns([("STAGE", "TIME", "SHARE", ""), *self._total_rows()]))
        rows = [list(row) for _, row in groupby(self._path, self._label)]
        if rows := [row for row in rows if _duration(row) >= _SHORTEST_SHOWN]:
            shown = sorted(heapq.nlargest(_MAX_ROWS, rows, key=_duration), key=lambda row: row[0].stage.start)
            yield from ("", click.style("Critical path:", bold=True))
            yield from align_columns([("AT", "TIME", "STEP", "STAGES"), *map(self._cells, shown)])
            if len(shown) < len(rows):
                yield f"… and {len(rows) - len(shown):,} shorter steps, which -o json gives."
        if notes := list(self._notes()):
            yield from ("", *notes)

    def _headline(self) -> str:
        subject = self._run.full_name
        if self._node and (path := step_path(self._node.name, self._run.info.stream.name)):
            subject = f"{path} in {subject}"
        duration = format_duration(self._end - self._start)
        took = f"{subject} took {duration}" if self._finished else f"{subject} has taken {duration} so far"
        if not self._path:
            return f"{took}."
        kind = max(self._totals, key=self._totals.__getitem__)
        return f"{took}, and spent {format_duration(self._totals[kind])} of that {_MEANINGS[kind]}."

    def _total_rows(self) -> Iterator[tuple[str, ...]]:
        for kind, time in self._totals.items():
            if time:
                share = time / (self._end - self._start)
                yield kind, format_duration(time), f"{share:4.0%}", "█" * round(share * _BAR_WIDTH)

    def _label(self, segment: Segment) -> str:
        return step_path(segment.name, self._run.info.stream.name)

    def _cells(self, row: list[Segment]) -> tuple[str, ...]:
        totals: dict[tuple[StageKind, str], int] = {}
        for _, stage in row:
            totals[stage.kind, stage.detail] = totals.get((stage.kind, stage.detail), 0) + stage.duration
        parts = [_stage_text(Stage(kind, 0, time, detail)) for (kind, detail), time in totals.items()]
        long_enough = [part for part, time in zip(parts, totals.values(), strict=True) if time >= _SHORTEST_SHOWN]
        node = row[-1].node
        label = truncated(self._label(row[0]) or self._run.info.stream.name, _MAX_TEXT_LENGTH)
        if node and node.is_cached:
            label += " (cached)"
        elif node and node.phase in UNSUCCESSFUL and node.end == row[-1].stage.end:
            label += f" ({node.phase})"
        offset = f"+{format_duration(row[0].stage.start - self._start)}"
        return offset, format_duration(_duration(row)), label, ", ".join(long_enough or parts)

    def _notes(self) -> Iterator[str]:
        started = self._run.summary.started
        if not self._node and (retries := len(self._timing.executions) - 1):
            yield f"This covers {counted(retries + 1, 'execution')}, since it was retried or taken back."
        elif not self._node and started is not None and started - self._start >= _SHORTEST_SHOWN:
            yield f"This includes the {format_duration(started - self._start)} between its submission and its start."
        if not self._finished:
            yield f"It is unfinished as of {precise(self._end)}. The path leads to the oldest step that it waits for."
        if self._totals[StageKind.PULLING]:
            yield "Pulling is the time in which a scheduled pod ran no container, so it includes mounting volumes."


def _duration(row: list[Segment]) -> int:
    return row[-1].stage.end - row[0].stage.start


def _stage_text(stage: Stage) -> str:
    detail = f" ({truncated(stage.detail, _MAX_TEXT_LENGTH)})" if stage.detail else ""
    return f"{stage.kind} {format_duration(stage.duration)}{detail}"


def _segment_as_json(segment: Segment) -> dict[str, object]:
    stage = segment.stage
    return {
        "node": segment.name,
        "stage": stage.kind,
        "start": precise(stage.start),
        "end": precise(stage.end),
        "durationMs": stage.duration,
        "detail": stage.detail,
    }
