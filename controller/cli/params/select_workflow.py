"""Finding and reading the workflow that a WORKFLOW argument names."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import click
from msgspec.structs import replace

from tiphys.controller.audit.errors import AmbiguousWorkflow, NotInLog
from tiphys.controller.audit.history import History
from tiphys.controller.audit.list_runs import Run, run_of
from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.render.run_table import run_table
from tiphys.controller.cli.render.terminal import echo_stderr, printable
from tiphys.controller.cli.sources.interface import Session, Source


def load_history(source: Source, reference: str, allow_cron: bool = False) -> History:
    return load_with_withheld(source, reference, allow_cron)[0]


def load_with_withheld(source: Source, reference: str, allow_cron: bool = False) -> tuple[History, frozenset[str]]:
    """With what a server blanked in it."""

    async def read() -> tuple[History, frozenset[str]]:
        async with source.open() as session:
            history = await read_history(session, reference, allow_cron)
            return history, session.withheld_from(history.run)

    with one_line_errors(NotInLog):
        return asyncio.run(read())


async def read_history(session: Session, reference: str, allow_cron: bool = False) -> History:
    run = await select_run(session, reference)
    if run.is_cron and not allow_cron:
        name = run.full_name
        raise NotInLog(f"{name} is a CronWorkflow, and this needs one of its runs; see `tiphys events cron:{name}`")
    records = await session.reader.read(run.info)
    return History(replace(run, info=replace(run.info, head=session.head_of(run))), records)


async def select_run(session: Session, reference: str) -> Run:
    """The latest run that `reference` means. Any caveat about it goes to standard error."""
    async with candidates_if_ambiguous(session):
        streams = await session.find_streams(reference)
    run = await run_of(session.reader, streams[-1])
    if len(streams) > 1 and not run.is_cron:
        echo_stderr(
            f"{run.full_name} has {len(streams)} runs. This is the latest, {run.info.stream.key}; see `tiphys list`."
        )
    if run.interrupted:
        echo_stderr(f"{run.full_name} was interrupted: {run.message}.")
    if run.info.redacted:
        echo_stderr(f"This export of {run.full_name} is redacted.")
    return run


@contextlib.asynccontextmanager
async def candidates_if_ambiguous(session: Session) -> AsyncIterator[None]:
    """Turn AmbiguousWorkflow into an error that lists the workflows to choose from."""
    try:
        yield
    except AmbiguousWorkflow as ambiguity:
        candidates = run_table([await run_of(session.reader, info) for info in ambiguity.candidates])
        advice = f"'{printable(ambiguity.candidates[0].stream.name)}' is ambiguous. Give NAMESPACE/NAME or a UID:"
        raise click.ClickException("\n".join([advice, *candidates])) from None
