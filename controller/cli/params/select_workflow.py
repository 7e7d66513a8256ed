"""Finding and reading the workflow that a WORKFLOW argument names."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import click

from tiphys.controller.audit.errors import AmbiguousWorkflow, NotInLog
from tiphys.controller.audit.history import History
from tiphys.controller.audit.list_runs import Run, run_of
from tiphys.controller.audit.lookup import find_streams
from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.render.run_table import run_table
from tiphys.controller.cli.render.terminal import echo_stderr, printable
from tiphys.store.interface import Backend, Reader


def load_history(log: Backend, reference: str, allow_cron: bool = False) -> History:
    with one_line_errors(NotInLog):
        history = asyncio.run(_read(log, reference))
        if history.run.is_cron and not allow_cron:
            name = history.run.full_name
            raise NotInLog(f"{name} is a CronWorkflow, and this needs one of its runs; see `tiphys events cron:{name}`")
        return history


async def _read(log: Backend, reference: str) -> History:
    async with log.open_reader() as reader:
        run = await select_run(reader, reference)
        return History(run, await reader.read(run.info))


async def select_run(reader: Reader, reference: str) -> Run:
    """The latest run that `reference` means. Any caveat about it goes to standard error."""
    async with candidates_if_ambiguous(reader):
        streams = await find_streams(reader, reference)
    run = await run_of(reader, streams[-1])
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
async def candidates_if_ambiguous(reader: Reader) -> AsyncIterator[None]:
    """Turn AmbiguousWorkflow into an error that lists the workflows to choose from."""
    try:
        yield
    except AmbiguousWorkflow as ambiguity:
        candidates = run_table([await run_of(reader, info) for info in ambiguity.candidates])
        advice = f"'{printable(ambiguity.candidates[0].stream.name)}' is ambiguous. Give NAMESPACE/NAME or a UID:"
        raise click.ClickException("\n".join([advice, *candidates])) from None
