"""`tiphys report`: write a workflow's explanation as an HTML page."""

import os
from pathlib import Path

import click

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.redact.events import redacted
from tiphys.controller.audit.report.data import report_of
from tiphys.controller.audit.report.page import page_of
from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import redact_option
from tiphys.controller.cli.params.select_workflow import load_history
from tiphys.controller.cli.params.source import source_options
from tiphys.controller.cli.render.terminal import echo_json, echo_stderr, printable
from tiphys.controller.cli.sources.interface import Source
from tiphys.store.atomic_file import atomic_write


def _checked_destination(_context: click.Context, _parameter: click.Parameter, value: str) -> str:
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
    callback=_checked_destination,
    help="Where to write the page: a file, or - for standard output. json prints the page's data instead.",
)
@redact_option
@source_options
def command(workflow: str, output: str, redact: bool, source: Source) -> None:
    """Write a workflow's explanation as a self-contained web page.

    WORKFLOW is a name, NAMESPACE/NAME, a UID or @latest.
    """
    history = load_history(source, workflow)
    with one_line_errors(NotInLog):
        report = report_of(redacted(history) if redact else history)
    if output == "json":
        echo_json(report)
    elif output == "-":
        click.echo(page_of(report).encode(), nl=False)
    else:
        _save(page_of(report).encode(), Path(output))
        echo_stderr(f"Wrote {output}.")


def _save(page: bytes, path: Path) -> None:
    """The page holds parameters' values, so it is always a new file that only its owner may read."""
    try:
        with atomic_write(path, os.replace) as temporary:
            temporary.write_bytes(page)
    except OSError as error:
        raise click.ClickException(printable(f"cannot write {path}: {error.strerror}")) from error
