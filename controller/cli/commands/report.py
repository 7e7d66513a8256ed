"""`tiphys report`."""

import os
from pathlib import Path

import click

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.redact.events import redacted
from tiphys.controller.audit.report.data import report_of
from tiphys.controller.audit.report.page import page_of
from tiphys.controller.cli.errors import in_one_line
from tiphys.controller.cli.params.common import log_option
from tiphys.controller.cli.params.select_workflow import chosen_history
from tiphys.controller.cli.render.terminal import echo_json, note, printable
from tiphys.store.atomic_file import atomic_write
from tiphys.store.interface import Backend


def _destination(_context: click.Context, _parameter: click.Parameter, value: str) -> str:
    """Requiring the suffix keeps `-o yaml` from making a file, and `-o tiphys.db` from replacing the log."""
    if value in ("json", "-") or value.lower().endswith((".html", ".htm")):
        return value
    raise click.BadParameter(f"'{printable(value)}' is not FILE.html, - or json")


@click.command("report")
@click.argument("workflow")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE.html|-|json",
    callback=_destination,
    help="Where to write the page: a file, or - for standard output. json prints the page's data instead.",
)
@click.option(
    "--redact", is_flag=True, help="Leave out values, scripts, manifests, output and whatever may quote them."
)
@log_option
def command(workflow: str, output: str, redact: bool, log: Backend) -> None:
    """Write one self-contained page about a workflow, to attach to an incident.

    WORKFLOW is a name, NAMESPACE/NAME, a UID or @latest.
    """
    history = chosen_history(log, workflow)
    with in_one_line(NotInLog):
        report = report_of(redacted(history) if redact else history)
    if output == "json":
        echo_json(report)
    elif output == "-":
        click.echo(page_of(report).encode(), nl=False)
    else:
        _save(page_of(report).encode(), Path(output))
        note(f"Wrote {output}.")


def _save(page: bytes, path: Path) -> None:
    """A new file that only its owner may read, even where another was, since the page holds parameters' values."""
    try:
        with atomic_write(path, os.replace) as draft:
            draft.write_bytes(page)
    except OSError as error:
        raise click.ClickException(printable(f"cannot write {path}: {error.strerror}")) from error
