"""`tiphys replay`."""

from pathlib import Path

import click

from controller.audit.errors import NotInLog
from controller.cli.choosing import chosen_history
from controller.cli.failures import in_one_line
from controller.cli.options import log_option, output_option
from controller.cli.terminal import echo_json, echo_lines
from controller.cli.tree import report
from controller.model.status import status_of
from controller.model.times import precise


@click.command("replay")
@click.argument("workflow")
@click.option("--at", type=int, metavar="SEQ", help="Stop after this event, as numbered by `tiphys events`.")
@output_option
@log_option
def command(workflow: str, at: int | None, output: str, log: Path) -> None:
    """Rebuild a workflow's status from the log alone.

    WORKFLOW is a name, NAMESPACE/NAME, a UID or @latest.
    """
    history = chosen_history(log, workflow)
    with in_one_line(NotInLog):
        state = history.state(at)
    if output == "json":
        echo_json(status_of(state))
    else:
        position = f"As of event {state.version} of {len(history.records)}, {precise(state.time)}."
        echo_lines([*report(state, state.time), position])
