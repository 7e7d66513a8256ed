"""The table of runs that `tiphys list` prints, and that an ambiguous name gets in its error."""

from collections.abc import Iterator

from tiphys.controller.audit.list_runs import Run
from tiphys.controller.cli.render.style import coloured, format_duration, truncated
from tiphys.controller.cli.render.terminal import align_columns, printable
from tiphys.controller.model.times import rfc3339

_HEADINGS = ("NAMESPACE", "NAME", "PHASE", "STARTED", "DURATION", "UID", "MESSAGE")


def run_table(runs: list[Run]) -> Iterator[str]:
    return align_columns([_HEADINGS, *map(_row, runs)])


def _row(run: Run) -> tuple[str, ...]:
    stream = run.info.stream
    started = run.summary.started
    finished = run.summary.finished
    return (
        printable(stream.namespace),
        printable(stream.name),
        run.phase if run.is_cron else coloured(run.phase, run.phase),
        "-" if started is None else rfc3339(started),
        "-" if started is None or finished is None else format_duration(finished - started),
        printable(stream.key),
        truncated(run.message, 100),
    )
