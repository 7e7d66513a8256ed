"""`tiphys diff`: say what differs between two runs."""

import asyncio

import click

from tiphys.controller.audit.diff.as_json import diff_as_json
from tiphys.controller.audit.diff.compare import compare_runs
from tiphys.controller.audit.diff.run_facts import RunFacts
from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.history import History
from tiphys.controller.audit.list_runs import Run
from tiphys.controller.audit.redact.events import redacted
from tiphys.controller.audit.timing.run_timing import now_for
from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import output_option
from tiphys.controller.cli.params.select_workflow import select_run
from tiphys.controller.cli.params.source import source_options
from tiphys.controller.cli.render.run_diff import diff_lines
from tiphys.controller.cli.render.terminal import echo_json, echo_lines
from tiphys.controller.cli.sources.interface import Session, Source


@click.command("diff")
@click.argument("run")
@click.argument("other", required=False)
@output_option
@source_options
def command(run: str, other: str | None, output: str, source: Source) -> None:
    """Say what changed in a run since its pipeline last succeeded.

    It compares the spec, parameters, ConfigMap values and images, finds the first step whose inputs or outcome differ,
    and says what got slower. Give OTHER to compare with that run instead. Each change reads from OTHER to RUN.

    RUN and OTHER are each a name, NAMESPACE/NAME, a UID or @latest.
    """
    with one_line_errors(NotInLog):
        diff = compare_runs(*asyncio.run(_read(source, run, other)))
    if output == "json":
        echo_json(diff_as_json(diff))
    else:
        echo_lines(diff_lines(diff, is_last_success=other is None))


async def _read(source: Source, reference: str, other: str | None) -> tuple[RunFacts, RunFacts]:
    async with source.open() as session:
        after = await _workflow(session, reference)
        before = await _last_success(session, after) if other is None else await _workflow(session, other)
        is_redacted = before.info.redacted or after.info.redacted
        return await _facts(session, before, is_redacted), await _facts(session, after, is_redacted)


async def _workflow(session: Session, reference: str) -> Run:
    run = await select_run(session, reference)
    if run.is_cron:
        name = run.info.stream.name
        raise NotInLog(f"{run.full_name} is a CronWorkflow; see `tiphys list --pipeline {name}` for its runs")
    return run


async def _last_success(session: Session, run: Run) -> Run:
    if found := await session.last_success(run):
        return found
    is_log = session.reader.can_grow
    advice = "give the run to compare with as OTHER" if is_log else "join two exports in one file with cat"
    raise NotInLog(f"the log has no success of the same pipeline before {run.full_name}; {advice}")


async def _facts(session: Session, run: Run, is_redacted: bool) -> RunFacts:
    """If only one run were redacted, each of its values would seem to have changed."""
    history = History(run, await session.reader.read(run.info))
    now = now_for(run, session.reader)
    return RunFacts(redacted(history) if is_redacted and not run.info.redacted else history, now)
