"""`tiphys backup`: copy a SQLite log."""

import shutil
import signal
import sys
from pathlib import Path

import anyio
import click

from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import log_option
from tiphys.controller.cli.params.source import refuse_server
from tiphys.store.address import is_url
from tiphys.store.capabilities import LogFile
from tiphys.store.interface import Backend


@click.command("backup")
@click.argument("file", type=click.Path(allow_dash=True))
@log_option
@refuse_server
def command(file: str, log: Backend) -> None:
    """Copy a SQLite log as of one moment. A controller may be running.

    FILE is a new file, or - for standard output.
    """
    if not log.file:
        raise click.ClickException(f"{log} is in PostgreSQL: back it up with pg_dump, or with the server's own backups")
    if is_url(file):
        raise click.UsageError("FILE cannot be a URL; `tiphys migrate` copies a log into PostgreSQL")
    if file == "-" and sys.stdout.isatty():
        raise click.UsageError("standard output is a terminal; redirect it, and leave out kubectl's -t")
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)  # As with Ctrl-C, the partial copy is then removed.
    with one_line_errors():
        if file == "-":
            _copy_to_stdout(log.file)
        else:
            anyio.run(log.file.back_up_to, Path(file))


def _copy_to_stdout(file: LogFile) -> None:
    try:
        with anyio.run(file.temporary_copy) as copy, open(sys.stdout.fileno(), "wb", closefd=False) as output:
            shutil.copyfileobj(copy, output)
    except OSError as error:
        raise click.ClickException(f"cannot write the backup: {error.strerror}") from None
