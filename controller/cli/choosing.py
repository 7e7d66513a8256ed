"""Reading the workflow that an argument names."""

import asyncio
from pathlib import Path

import click

from controller.audit.errors import Ambiguous, NotInLog
from controller.audit.history import History, history_of
from controller.audit.listing import run_of
from controller.audit.lookup import runs_of
from controller.cli.failures import in_one_line
from controller.cli.listing import table
from controller.cli.terminal import note, printable
from store.reading import open_reader


def chosen_history(log: Path, reference: str) -> History:
    """Of several runs under one name, the latest. Whatever qualifies the answer goes to stderr."""
    with in_one_line(NotInLog):
        return asyncio.run(_choose(log, reference))


async def _choose(log: Path, reference: str) -> History:
    async with open_reader(log) as reader:
        try:
            runs = await runs_of(reader, reference)
        except Ambiguous as ambiguity:
            candidates = table([await run_of(reader, info) for info in ambiguity.candidates])
            advice = f"'{printable(reference)}' is ambiguous. Give NAMESPACE/NAME or a UID:"
            raise click.ClickException("\n".join([advice, *candidates])) from None
        history = await history_of(reader, runs[-1])
    run = history.run
    if len(runs) > 1:
        note(f"{run.full_name} has {len(runs)} runs. This is the latest, {run.info.stream.key}; see `tiphys list`.")
    if run.interrupted:
        note(f"{run.full_name} was interrupted: {run.message}.")
    return history
