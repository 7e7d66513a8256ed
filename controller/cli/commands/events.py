"""`tiphys events`."""

import asyncio
import contextlib
import json
from collections.abc import Callable
from dataclasses import replace

import click
import msgspec

from tiphys.controller.audit.describe.events import describe
from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.list_runs import Window, identity
from tiphys.controller.audit.search import EventQuery, Found, search
from tiphys.controller.cli.errors import in_one_line
from tiphys.controller.cli.params.common import log_option, output_option
from tiphys.controller.cli.params.select_workflow import chosen_run
from tiphys.controller.cli.params.timestamps import since_option, until_option
from tiphys.controller.cli.render.terminal import columns, echo_json, echo_lines, printable
from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.model.events.workflow import Decision
from tiphys.controller.model.times import precise
from tiphys.store.interface import Backend

_HEADINGS = ("WORKFLOW", "SEQ", "TIME", "EVENT", "CAUSE", "RULE", "WHAT")

Test = Callable[[Found], bool]


def _condition(source: str) -> Test:
    from tiphys.controller.audit.event_filter import Where  # cel-python takes longer to import than most listings take.

    try:
        return Where(source)
    except ExpressionError as error:
        raise click.BadParameter(printable(str(error))) from None


@click.command("events")
@click.argument("workflow", required=False)
@click.option(
    "--where",
    type=_condition,
    metavar="CEL",
    help="Only events for which this holds. It may read kind, node, host, event, workflow, seq and time.",
)
@since_option
@until_option
@click.option("-f", "--follow", is_flag=True, help="Go on showing events as they are logged.")
@output_option
@log_option
def command(
    workflow: str | None,
    where: Test | None,
    since: int | None,
    until: int | None,
    follow: bool,
    output: str,
    log: Backend,
) -> None:
    """Show what was observed and decided, one event a line.

    WORKFLOW is a name, NAMESPACE/NAME, a UID or @latest, or a CronWorkflow's name. Without it, all are searched.
    """
    printer = _Printer(output, across=workflow is None, follow=follow)
    way_out = contextlib.suppress(KeyboardInterrupt) if follow else contextlib.nullcontext()
    with in_one_line(NotInLog, ExpressionError), way_out:
        asyncio.run(_show(log, workflow, Window(since, until), where, printer))


class _Printer:
    def __init__(self, output: str, across: bool, follow: bool) -> None:
        self.follow, self._as_json, self._across = follow, output == "json", across
        self._headings: list[tuple[str, ...]] = [_HEADINGS]
        self._widths: list[int] = []

    def show(self, found: list[Found]) -> None:
        if not self._as_json:
            rows, self._headings = [*self._headings, *map(_row, found)], []
            if rows:
                echo_lines(columns([row[not self._across :] for row in rows], self._widths))
        elif not self.follow:
            echo_json([self._json(each) for each in found])
        elif found:
            echo_lines(json.dumps(self._json(each)) for each in found)

    def _json(self, found: Found) -> dict[str, object]:
        workflow, record = identity(found.stream), found.record
        fields = {"seq": record.seq, "time": precise(record.time), "kind": record.kind, "format": record.format}
        return ({"workflow": workflow} if self._across else {}) | fields | {"event": msgspec.json.decode(record.body)}


async def _show(log: Backend, workflow: str | None, window: Window, where: Test | None, printer: _Printer) -> None:
    async with log.open_reader(patient=printer.follow) as reader:
        query = EventQuery(None, window, where)
        if workflow is not None:
            run = await chosen_run(reader, workflow)
            is_series = run.is_cron and workflow != run.info.stream.key
            query = replace(query, cron=run.info.stream) if is_series else replace(query, only=run.info.stream)
        async for found in search(reader, query, printer.follow):
            printer.show(found)


def _row(found: Found) -> tuple[str, ...]:
    record, event = found.record, found.event
    cause, rule = (str(event.cause), event.rule) if isinstance(event, Decision) else ("-", "-")
    cells = found.stream.full_name, str(record.seq), precise(record.time), record.kind, cause, rule, describe(event)
    return tuple(map(printable, cells))
