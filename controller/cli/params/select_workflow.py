"""Reading the workflow that an argument names."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import click

from tiphys.controller.audit.errors import Ambiguous, NotInLog
from tiphys.controller.audit.history import History
from tiphys.controller.audit.list_runs import Run, run_of
from tiphys.controller.audit.lookup import runs_of
from tiphys.controller.cli.commands.list import table
from tiphys.controller.cli.errors import in_one_line
from tiphys.controller.cli.render.terminal import note, printable
from tiphys.store.interface import Backend, Reader


def chosen_history(log: Backend, reference: str, or_cron: bool = False) -> History:
    with in_one_line(NotInLog):
        history = asyncio.run(_read(log, reference))
        if history.run.is_cron and not or_cron:
            name = history.run.full_name
            raise NotInLog(f"{name} is a CronWorkflow, and this needs one of its runs; see `tiphys events cron:{name}`")
        return history


async def _read(log: Backend, reference: str) -> History:
    async with log.open_reader() as reader:
        run = await chosen_run(reader, reference)
        return History(run, await reader.read(run.info))


async def chosen_run(reader: Reader, reference: str) -> Run:
    """Of several runs under one name, the latest. Whatever qualifies the answer goes to stderr."""
    async with listing_candidates(reader):
        runs = await runs_of(reader, reference)
    run = await run_of(reader, runs[-1])
    if len(runs) > 1 and not run.is_cron:
        note(f"{run.full_name} has {len(runs)} runs. This is the latest, {run.info.stream.key}; see `tiphys list`.")
    if run.interrupted:
        note(f"{run.full_name} was interrupted: {run.message}.")
    if run.info.redacted:
        note(f"This export of {run.full_name} is redacted.")
    return run


@contextlib.asynccontextmanager
async def listing_candidates(reader: Reader) -> AsyncIterator[None]:
    try:
        yield
    except Ambiguous as ambiguity:
        candidates = table([await run_of(reader, info) for info in ambiguity.candidates])
        advice = f"'{printable(ambiguity.candidates[0].stream.name)}' is ambiguous. Give NAMESPACE/NAME or a UID:"
        raise click.ClickException("\n".join([advice, *candidates])) from None
