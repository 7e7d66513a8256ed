"""`tiphys what-if` over a selection: trying one edit against each run in turn."""

import asyncio
import contextlib
import sys
from collections.abc import Callable, Sequence

import click

from tiphys.controller.audit.history import History
from tiphys.controller.audit.list_runs import Run
from tiphys.controller.audit.runs.selection import RunSelection
from tiphys.controller.audit.stream_reader import StreamReader
from tiphys.controller.audit.whatif.assumptions import Assumptions
from tiphys.controller.audit.whatif.expectations import Expectation
from tiphys.controller.audit.whatif.many_runs.tally import Tally
from tiphys.controller.audit.whatif.many_runs.verdict import (
    Result,
    Verdict,
    not_simulated,
    verdict_on,
    why_not_simulated,
)
from tiphys.controller.audit.whatif.outcomes import BadAssumption
from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.render.terminal import echo_lines, echo_stderr
from tiphys.controller.cli.render.verdicts import JsonVerdicts, tally_lines
from tiphys.controller.cli.simulation import EXIT_UNEXPECTED, EXIT_UNKNOWN
from tiphys.controller.cli.sources.interface import Source
from tiphys.controller.engine.decide import fault_message
from tiphys.controller.local.submission import SubmissionError
from tiphys.controller.model.events.codec import UnreadableEvent
from tiphys.controller.spec_edit.edit import SpecEdit
from tiphys.store.errors import LogError, LogUnavailable

_RUNS_PER_PAGE = 200


def try_on_selection(
    source: Source,
    selection: RunSelection,
    edit: SpecEdit,
    assumptions: Assumptions,
    expectations: Sequence[Expectation],
    output: str,
) -> None:
    trial = _Trial(edit, assumptions, expectations)
    tally = trial.tally
    with one_line_errors(SubmissionError), JsonVerdicts() as verdicts:
        asyncio.run(trial.run(source, selection, verdicts.add if output == "json" else _ignore))
        if not tally.runs:
            raise click.ClickException("no run is selected; `tiphys list` takes the same options")
        if is_any_simulated := tally.runs > tally.runs_with(Result.NOT_SIMULATED):
            edit.require_applied()
            for warning in edit.warnings():
                echo_stderr(warning)
            trial.warn_of_unused_assumptions()
        if output == "json":
            verdicts.echo(tally)
        else:
            echo_lines(tally_lines(tally))
    if tally.unmet or not is_any_simulated:
        raise SystemExit(EXIT_UNEXPECTED)
    if expectations and (tally.runs_with(Result.UNKNOWN) or tally.runs_with(Result.NOT_SIMULATED)):
        raise SystemExit(EXIT_UNKNOWN)


def _ignore(_verdict: Verdict) -> None:
    """Text shows only the tally."""


class _Trial:
    """Holds one run's events at a time."""

    def __init__(self, edit: SpecEdit, assumptions: Assumptions, expectations: Sequence[Expectation]) -> None:
        self.tally = Tally()
        self._edit, self._assumptions, self._expectations = edit, assumptions, expectations

    async def run(self, source: Source, selection: RunSelection, on_verdict: Callable[[Verdict], None]) -> None:
        async with (
            source.open() as session,
            contextlib.aclosing(session.pages_of_runs(selection, size=_RUNS_PER_PAGE)) as pages,
        ):
            async for page in pages:
                for run in page:
                    verdict = await self._verdict_on(session.reader, run)
                    self.tally.add(verdict)
                    on_verdict(verdict)
                    _show_progress(f"{self.tally.runs:,} runs tried")
        _show_progress("")

    def warn_of_unused_assumptions(self) -> None:
        for each in self._assumptions.all:
            if not each.used:
                why = "the log or a closer assumption answered instead" if each.matched else "it matches no node"
                echo_stderr(f"--assume {each.text} was not needed in any run: {why}.")

    async def _verdict_on(self, reader: StreamReader, run: Run) -> Verdict:
        if why := why_not_simulated(run):
            return not_simulated(run, why)
        self._assumptions.forget_attempts()
        try:
            history = History(run, await reader.read(run.info))
            return verdict_on(history, self._edit.applied_to, self._assumptions, self._expectations)
        except LogUnavailable:
            raise
        except (LogError, UnreadableEvent, SubmissionError, BadAssumption) as error:
            return not_simulated(run, str(error).removeprefix(f"{run.info.stream.name}: "))
        except Exception as error:  # A fault of ours must cost one run, not the answer.
            return not_simulated(run, fault_message(error))


def _show_progress(text: str) -> None:
    if sys.stderr.isatty():
        click.echo(f"\r\x1b[K{text}", err=True, nl=False)
