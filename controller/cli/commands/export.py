"""`tiphys export`."""

import collections

import click

from tiphys.controller.audit.redact.events import redacted
from tiphys.controller.cli.errors import in_one_line
from tiphys.controller.cli.params.common import log_option
from tiphys.controller.cli.params.select_workflow import chosen_history
from tiphys.controller.cli.render.terminal import echo_lines
from tiphys.store.export import lines_of
from tiphys.store.interface import Backend


@click.command("export")
@click.argument("workflow")
@click.option(
    "--redact", is_flag=True, help="Leave out values, scripts, manifests, output and whatever may quote them."
)
@click.option("-o", "--output", type=click.Choice(["json"]), expose_value=False, help="It is always JSON Lines.")
@log_option
def command(workflow: str, redact: bool, log: Backend) -> None:
    """Print a workflow's events as JSON Lines, which other commands read through --log.

    WORKFLOW is a name, NAMESPACE/NAME, a UID or @latest.
    """
    history = chosen_history(log, workflow, or_cron=not redact)
    with in_one_line():
        collections.deque(history.entries(), 0)  # An event that cannot be read is an error here, not for the receiver.
        history = redacted(history) if redact else history
    echo_lines(lines_of(history.run.info, history.records))
