"""`tiphys events`."""

from pathlib import Path

import click
import msgspec

from controller.audit.describing import describe
from controller.cli.choosing import chosen_history
from controller.cli.failures import in_one_line
from controller.cli.options import log_option, output_option
from controller.cli.terminal import columns, echo_json, echo_lines, printable
from controller.model.events import Decision, Entry
from controller.model.times import precise
from store.records import Record


@click.command("events")
@click.argument("workflow")
@output_option
@log_option
def command(workflow: str, output: str, log: Path) -> None:
    """Show what was observed and decided, one event a line.

    WORKFLOW is a name, NAMESPACE/NAME, a UID or @latest.
    """
    history = chosen_history(log, workflow)
    with in_one_line():
        entries = list(history.entries())  # For JSON too, so that an event which cannot be read is an error.
    if output == "json":
        echo_json([_as_json(record) for record in history.records])
    else:
        echo_lines(columns([("SEQ", "TIME", "EVENT", "CAUSE", "RULE", "WHAT"), *map(_row, entries)]))


def _row(entry: Entry) -> tuple[str, ...]:
    event = entry.event
    cause, rule = (str(event.cause), event.rule) if isinstance(event, Decision) else ("-", "-")
    return str(entry.seq), precise(entry.time), type(event).__name__, cause, printable(rule), printable(describe(event))


def _as_json(record: Record) -> dict[str, object]:
    time, body = precise(record.time), msgspec.Raw(record.body)
    return {"seq": record.seq, "time": time, "kind": record.kind, "format": record.format, "event": body}
