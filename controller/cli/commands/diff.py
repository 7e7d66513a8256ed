"""`tiphys diff`: say what differs between two runs."""

import asyncio

import click

from tiphys.controller.audit.diff.compare import compare_runs
from tiphys.controller.audit.diff.run_facts import RunFacts
from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.history import History
from tiphys.controller.audit.list_runs import Run
from tiphys.controller.audit.redact.events import redacted
from tiphys.controller.audit.runs.selection import last_success
from tiphys.controller.audit.timing.run_timing import now_for
from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import log_option, output_option
from tiphys.controller.cli.params.select_workflow import select_run
from tiphys.controller.cli.render.run_diff import diff_as_json, diff_lines
from tiphys.controller.cli.render.terminal import echo_json, echo_lines
from tiphys.store.interface import Backend, Reader


@click.command("diff")
@click.argument("run")
@click.argument("other", required=False)
@output_option
@log_option
def command(run: str, other: str | None, output: str, log: Backend) -> None:
    """Say what changed in a run since its pipeline last succeeded.

    It compares the spec, parameters, ConfigMap values and images, finds the first step whose inputs or outcome differ,
    and says what got slower. Give OTHER to compare with that run instead. Each change reads from OTHER to RUN.

    RUN and OTHER are each a name, NAMESPACE/NAME, a UID or @latest.
    """
    with one_line_errors(NotInLog):
        diff = compare_runs(*asyncio.run(_read(log, run, other)))
    if output == "json":
        echo_json(diff_as_json(diff))
    else:
        echo_lines(diff_lines(diff, is_last_success=other is None))


async def _read(log: Backend, reference: str, other: str | None) -> tuple[RunFacts, RunFacts]:
    async with log.open_reader() as reader:
        after = await _workflow(reader, reference)
        before = await _last_success(reader, after) if other is None else await _workflow(reader, other)
        is_redacted = before.info.redacted or after.info.redacted
        return await _facts(reader, before, is_redacted), await _facts(reader, after, is_redacted)


async def _workflow(reader: Reader, reference: str) -> Run:
    run = await select_run(reader, reference)
    if run.is_cron:
        name = run.info.stream.name
        raise NotInLog(f"{run.full_name} is a CronWorkflow; see `tiphys list --pipeline {name}` for its runs")
    return run


async def _last_success(reader: Reader, run: Run) -> Run:
    if found := await last_success(reader, run):
        return found
    advice = "give the run to compare with as OTHER" if reader.can_grow else "join two exports in one file with cat"
    raise NotInLog(f"the log has no success of the same pipeline before {run.full_name}; {advice}")


async def _facts(reader: Reader, run: Run, is_redacted: bool) -> RunFacts:
    """If only one run were redacted, each of its values would seem to have changed."""
    history = History(run, await reader.read(run.info))
    return RunFacts(redacted(history) if is_redacted and not run.info.redacted else history, now_for(run, reader))
