"""`tiphys export`: write out one workflow's events."""

import click

from tiphys.controller.audit.redact.events import redacted
from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import log_option, redact_option
from tiphys.controller.cli.params.select_workflow import load_history
from tiphys.controller.cli.render.terminal import echo_lines
from tiphys.store.export import lines_of
from tiphys.store.interface import Backend


@click.command("export")
@click.argument("workflow")
@redact_option
@click.option(
    "-o", "--output", type=click.Choice(["json"]), expose_value=False, help="The output is always JSON Lines."
)
@log_option
def command(workflow: str, redact: bool, log: Backend) -> None:
    """Print a workflow's events as JSON Lines. Other commands accept the result as --log.

    WORKFLOW is a name, NAMESPACE/NAME, a UID or @latest.
    """
    history = load_history(log, workflow, allow_cron=not redact)
    with one_line_errors():
        for _ in history.entries():
            pass  # Decode every event, so that an unreadable one fails here and not for whoever gets the export.
        if redact:
            history = redacted(history)
    echo_lines(lines_of(history.run.info, history.records))
