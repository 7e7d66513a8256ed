"""`tiphys replay`."""

import json
import re
from collections.abc import Callable, Iterator

import click
from msgspec.structs import asdict

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.history import History
from tiphys.controller.audit.status_diff import Comparison, FieldChange, NodeChange, compare
from tiphys.controller.cli.errors import in_one_line
from tiphys.controller.cli.params.common import log_option, output_option
from tiphys.controller.cli.params.select_workflow import chosen_history
from tiphys.controller.cli.params.timestamps import moment
from tiphys.controller.cli.render.cron_replay import replay_cron
from tiphys.controller.cli.render.node_tree import report
from tiphys.controller.cli.render.style import brief
from tiphys.controller.cli.render.terminal import echo_json, echo_lines, note, printable
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.status.workflow import status_of
from tiphys.controller.model.times import precise
from tiphys.store.interface import Backend

_SIGNS = {"added": "+", "changed": "~", "removed": "-"}
_WORTH_A_LINE = ("phase", "message", "inputs", "outputs", "hostNodeName")

Point = Callable[[History], int]


def _point(text: str) -> Point:
    if re.fullmatch(r"-?[0-9]{1,18}", text):
        return lambda _: int(text)
    time = moment(text)
    return lambda history: history.seq_at(time)


@click.command("replay")
@click.argument("workflow")
@click.option(
    "--at", type=_point, metavar="SEQ|TIME", help="Stop after this event of `tiphys events`, or at this time."
)
@click.option("--from", "start", type=_point, metavar="SEQ|TIME", help="Show only what changed after this point.")
@output_option
@log_option
def command(workflow: str, at: Point | None, start: Point | None, output: str, log: Backend) -> None:
    """Rebuild a workflow's status from the log alone.

    WORKFLOW is a name, NAMESPACE/NAME, a UID or @latest.
    """
    history = chosen_history(log, workflow, or_cron=not start)
    with in_one_line(NotInLog):
        if history.run.is_cron:
            replay_cron(history, at(history) if at else None, output)
            return
        state = history.state(at(history) if at else None)
        before = history.state(start(history)) if start else None
    if before:
        _show_difference(before, state, output)
        return
    if output == "json":
        echo_json(status_of(state))
    else:
        position = f"As of event {state.version} of {len(history.records)}, {precise(state.time)}."
        echo_lines([*report(state, state.time), position])
    for seq in history.retries():
        if seq <= state.version:
            note(f"It was retried or taken back at event {seq}. `--at {seq - 1}` shows the attempts before that.")


def _show_difference(before: State, after: State, output: str) -> None:
    if before.version > after.version:
        raise click.UsageError(f"--from is event {before.version}, which comes after --at, event {after.version}")
    comparison = compare(before, after)
    start, end = ({"seq": state.version, "time": precise(state.time)} for state in (before, after))
    if output == "json":
        echo_json({"from": start, "to": end, **asdict(comparison)})
    else:
        heading = f"From event {start['seq']}, {start['time']}, to event {end['seq']}, {end['time']}:"
        echo_lines([heading, *(list(_differences(comparison)) or ["No node's phase, message or values changed."])])


def _differences(comparison: Comparison) -> Iterator[str]:
    if lines := list(_fields(comparison.workflow, "changed")):
        yield from ("~ the workflow", *lines)
    for node in comparison.nodes:
        yield from _node(node)


def _node(node: NodeChange) -> Iterator[str]:
    if lines := list(_fields(node.fields, node.change)):
        yield from (f"{_SIGNS[node.change]} {printable(node.name)}", *lines)


def _fields(fields: dict[str, FieldChange], how: str) -> Iterator[str]:
    for name in filter(fields.__contains__, _WORTH_A_LINE):
        before, after = _shown(fields[name].before), _shown(fields[name].after)
        yield f"    {name}: " + {"added": after, "removed": before}.get(how, f"{before} → {after}")


def _shown(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return "(none)" if value is None else brief(text, 200)
