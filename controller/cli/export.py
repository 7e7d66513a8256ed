"""`tiphys export`."""

import collections

import click

from controller.audit.redacting import redacted
from controller.cli.choosing import chosen_history
from controller.cli.failures import in_one_line
from controller.cli.options import log_option
from controller.cli.terminal import echo_lines
from store.address import Log
from store.exports import lines_of


@click.command("export")
@click.argument("workflow")
@click.option(
    "--redact", is_flag=True, help="Leave out values, scripts, manifests, output and whatever may quote them."
)
@click.option("-o", "--output", type=click.Choice(["json"]), expose_value=False, help="It is always JSON Lines.")
@log_option
def command(workflow: str, redact: bool, log: Log) -> None:
    """Print a workflow's events as JSON Lines, which other commands read through --log.

    WORKFLOW is a name, NAMESPACE/NAME, a UID or @latest.
    """
    history = chosen_history(log, workflow, or_cron=not redact)
    with in_one_line():
        collections.deque(history.entries(), 0)  # An event that cannot be read is an error here, not for the receiver.
        history = redacted(history) if redact else history
    echo_lines(lines_of(history.run.info, history.records))
