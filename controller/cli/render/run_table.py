"""What `tiphys list` prints. It may be of 100,000 runs, so little is done or kept for each."""

import functools
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence

import click
import msgspec

from tiphys.controller.audit.list_runs import Run
from tiphys.controller.audit.runs.indexed_run import IndexedRun
from tiphys.controller.cli.render.style import coloured, format_duration, truncated
from tiphys.controller.cli.render.terminal import align_columns, echo_lines, printable
from tiphys.controller.model.times import rfc3339

_HEADINGS = ("NAMESPACE", "NAME", "PHASE", "STARTED", "DURATION", "UID")
_LINES_PER_WRITE = 2000

_coloured = functools.lru_cache(coloured)


def run_table(runs: list[Run]) -> Iterator[str]:
    table = RunTable()
    table.add(runs)
    return table.lines()


class RunTable:
    """It prints nothing until it has every run, on which the columns' widths depend."""

    def __init__(self, show_labels: bool = False) -> None:
        self._show_labels = show_labels
        self._rows: list[tuple[str, ...]] = [(*_HEADINGS, *(("PIPELINE", "LABELS") if show_labels else ("MESSAGE",)))]

    def add(self, runs: Iterable[Run]) -> None:
        self._rows += map(self._row, runs)

    def finish(self) -> None:
        lines = self.lines()
        while some := list(itertools.islice(lines, _LINES_PER_WRITE)):
            echo_lines(some)

    def lines(self) -> Iterator[str]:
        """As `align_columns` gives them, which measures each cell at greater cost."""
        *columns, _ = zip(*self._rows, strict=True)
        if not all(all(map(str.isascii, column)) for column in columns):
            return align_columns(self._rows)
        formats = [f"%-{max(map(len, column))}s" for column in columns]
        phase_widths = {phase: len(click.unstyle(phase)) for phase in set(columns[2])}
        by_phase = {
            phase: "  ".join([*formats[:2], "%s" + " " * (max(phase_widths.values()) - width), *formats[3:], "%s"])
            for phase, width in phase_widths.items()
        }
        return ((by_phase[row[2]] % row).rstrip() for row in self._rows)

    def _row(self, run: Run) -> tuple[str, ...]:
        stream = run.info.stream
        started = run.summary.started
        finished = run.summary.finished
        phase = run.phase
        cells = (
            printable(stream.namespace),
            printable(stream.name),
            phase if run.is_cron else _coloured(phase, phase),
            "-" if started is None else rfc3339(started),
            "-" if started is None or finished is None else format_duration(finished - started),
            printable(stream.key),
        )
        if self._show_labels and isinstance(run, IndexedRun):
            labels = ",".join(f"{key}={value}" for key, value in sorted(run.labels.items()))
            return *cells, printable(run.pipeline.name if run.pipeline else "-"), printable(labels or "<none>")
        return *cells, truncated(run.message, 100)


def indented_json(value: object) -> bytes:
    """ASCII only, as `echo_json` prints it, but many times quicker if the value is ASCII already."""
    encoded = msgspec.json.encode(value)
    if encoded.isascii() and b"\x7f" not in encoded:
        return msgspec.json.format(encoded, indent=2)
    return json.dumps(msgspec.json.decode(encoded), indent=2).encode()


class JsonArray:
    """Prints what `echo_json` would of all the runs, as they come."""

    def __init__(self) -> None:
        self._is_empty = True

    def add(self, runs: Sequence[Run]) -> None:
        if runs:
            text = indented_json([run.as_json() for run in runs])
            click.echo((b"[" if self._is_empty else b",") + text[1:-2], nl=False)
            self._is_empty = False

    def finish(self) -> None:
        click.echo(b"[]" if self._is_empty else b"\n]")
