"""`tiphys replay`: rebuild a workflow's status as of any event."""

import json
import re
from collections.abc import Callable, Iterator

import click
from msgspec.structs import asdict

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.history import History
from tiphys.controller.audit.status_diff import FieldDiff, NodeDiff, StatusDiff, diff_status
from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import output_option
from tiphys.controller.cli.params.select_workflow import load_history
from tiphys.controller.cli.params.source import source_options
from tiphys.controller.cli.params.timestamps import parse_time
from tiphys.controller.cli.render.cron import echo_cron_status
from tiphys.controller.cli.render.node_tree import status_lines
from tiphys.controller.cli.render.style import truncated
from tiphys.controller.cli.render.terminal import echo_json, echo_lines, echo_stderr, printable
from tiphys.controller.cli.sources.interface import Source
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.status.workflow import status_of
from tiphys.controller.model.times import precise

_SIGNS = {"added": "+", "changed": "~", "removed": "-"}
_SHOWN_FIELDS = ("phase", "message", "inputs", "outputs", "hostNodeName")

SeqFinder = Callable[[History], int]  # A time becomes an event's number only once the stream has been read.


def _parse_seq_or_time(text: str) -> SeqFinder:
    if re.fullmatch(r"-?[0-9]{1,18}", text):
        return lambda _: int(text)
    time = parse_time(text)
    return lambda history: history.seq_at(time)


@click.command("replay")
@click.argument("workflow")
@click.option(
    "--at",
    type=_parse_seq_or_time,
    metavar="SEQ|TIME",
    help="Stop after this event, as numbered by `tiphys events`, or at this time.",
)
@click.option(
    "--from",
    "start",
    type=_parse_seq_or_time,
    metavar="SEQ|TIME",
    help="Show only what changed since this event or time.",
)
@output_option
@source_options
def command(workflow: str, at: SeqFinder | None, start: SeqFinder | None, output: str, source: Source) -> None:
    """Rebuild a workflow's status from its events. Nothing runs again.

    WORKFLOW is a name, NAMESPACE/NAME, a UID or @latest.
    """
    history = load_history(source, workflow, allow_cron=not start)
    with one_line_errors(NotInLog):
        if history.run.is_cron:
            echo_cron_status(history, history.cron_state(at(history) if at else None), output)
            return
        state = history.state(at(history) if at else None)
        before = history.state(start(history)) if start else None
    if before:
        _show_difference(before, state, output)
        return
    if output == "json":
        echo_json(status_of(state))
    else:
        as_of = f"As of event {state.version} of {len(history.records)}, {precise(state.time)}."
        echo_lines([*status_lines(state, state.time), as_of])
    for seq in history.retries():
        if seq <= state.version:
            echo_stderr(
                f"It was retried or taken back at event {seq}. `--at {seq - 1}` shows the attempts before that."
            )


def _show_difference(before: State, after: State, output: str) -> None:
    if before.version > after.version:
        raise click.UsageError(f"--from is event {before.version}, which comes after --at, event {after.version}")
    diff = diff_status(before, after)
    start, end = ({"seq": state.version, "time": precise(state.time)} for state in (before, after))
    if output == "json":
        echo_json({"from": start, "to": end, **asdict(diff)})
    else:
        heading = f"From event {start['seq']}, {start['time']}, to event {end['seq']}, {end['time']}:"
        echo_lines([heading, *(list(_diff_lines(diff)) or ["No node's phase, message or values changed."])])


def _diff_lines(diff: StatusDiff) -> Iterator[str]:
    if lines := list(_field_lines(diff.workflow, "changed")):
        yield from ("~ the workflow", *lines)
    for node in diff.nodes:
        yield from _node_lines(node)


def _node_lines(node: NodeDiff) -> Iterator[str]:
    if lines := list(_field_lines(node.fields, node.change)):
        yield from (f"{_SIGNS[node.change]} {printable(node.name)}", *lines)


def _field_lines(fields: dict[str, FieldDiff], how: str) -> Iterator[str]:
    for name in filter(fields.__contains__, _SHOWN_FIELDS):
        before, after = _format_value(fields[name].before), _format_value(fields[name].after)
        yield f"    {name}: " + {"added": after, "removed": before}.get(how, f"{before} → {after}")


def _format_value(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return "(none)" if value is None else truncated(text, 200)
