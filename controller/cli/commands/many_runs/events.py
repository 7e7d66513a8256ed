"""`tiphys events`: show, search or follow events."""

import asyncio
import contextlib
import json
from dataclasses import replace

import click
import msgspec

from tiphys.controller.audit.describe.events import describe
from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.list_runs import TimeWindow, stream_identity
from tiphys.controller.audit.search import EventPredicate, EventQuery, FoundEvent
from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.cli.params.common import output_option
from tiphys.controller.cli.params.select_workflow import select_run
from tiphys.controller.cli.params.source import source_options
from tiphys.controller.cli.params.timestamps import since_option, until_option
from tiphys.controller.cli.render.terminal import align_columns, echo_json, echo_lines, printable
from tiphys.controller.cli.sources.interface import Source
from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.model.events.workflow import Decision
from tiphys.controller.model.times import precise

_HEADINGS = ("WORKFLOW", "SEQ", "TIME", "EVENT", "CAUSE", "RULE", "WHAT")


def _parse_filter(source: str) -> EventPredicate:
    # cel-python takes longer to import than most listings take.
    from tiphys.controller.audit.event_filter import EventFilter

    try:
        return EventFilter(source)
    except ExpressionError as error:
        raise click.BadParameter(printable(str(error))) from None


@click.command("events")
@click.argument("workflow", required=False)
@click.option(
    "--where",
    type=_parse_filter,
    metavar="CEL",
    help="Only events for which this CEL condition holds. It can read kind, node, host, event, workflow, seq and time.",
)
@since_option
@until_option
@click.option("-f", "--follow", is_flag=True, help="Keep printing new events as they are logged.")
@output_option
@source_options
def command(
    workflow: str | None,
    where: EventPredicate | None,
    since: int | None,
    until: int | None,
    follow: bool,
    output: str,
    source: Source,
) -> None:
    """Show, search or follow the events in the log.

    WORKFLOW is a name, NAMESPACE/NAME, a UID or @latest, or a CronWorkflow's name. Without it, all are searched.
    """
    printer = _Printer(output, all_workflows=workflow is None, follow=follow)
    ctrl_c = contextlib.suppress(KeyboardInterrupt) if follow else contextlib.nullcontext()
    with one_line_errors(NotInLog, ExpressionError), ctrl_c:
        asyncio.run(_show(source, workflow, TimeWindow(since, until), where, printer))


class _Printer:
    """Prints batches of events. In text, the headings come once, and columns stay aligned from batch to batch."""

    def __init__(self, output: str, all_workflows: bool, follow: bool) -> None:
        self.follow = follow
        self._as_json = output == "json"
        self._all_workflows = all_workflows
        self._headings: list[tuple[str, ...]] = [_HEADINGS]
        self._widths: list[int] = []

    def show(self, found: list[FoundEvent]) -> None:
        if not self._as_json:
            rows = [*self._headings, *map(_row, found)]
            self._headings = []
            if rows:
                echo_lines(align_columns(rows if self._all_workflows else [row[1:] for row in rows], self._widths))
        elif not self.follow:
            echo_json([self._json(each) for each in found])
        elif found:
            echo_lines(json.dumps(self._json(each)) for each in found)

    def _json(self, found: FoundEvent) -> dict[str, object]:
        workflow = stream_identity(found.stream)
        record = found.record
        fields = {"seq": record.seq, "time": precise(record.time), "kind": record.kind, "format": record.format}
        fields["event"] = msgspec.json.decode(record.body)
        return {"workflow": workflow} | fields if self._all_workflows else fields


async def _show(
    source: Source, workflow: str | None, window: TimeWindow, where: EventPredicate | None, printer: _Printer
) -> None:
    async with source.open(patient=printer.follow) as session:
        query = EventQuery(None, window, where)
        if workflow is not None:
            run = await select_run(session, workflow)
            is_cron_by_name = run.is_cron and workflow != run.info.stream.key
            query = replace(query, cron=run.info.stream) if is_cron_by_name else replace(query, only=run.info.stream)
        async for found in session.search(query, printer.follow):
            printer.show(found)


def _row(found: FoundEvent) -> tuple[str, ...]:
    record, event = found.record, found.event
    cause = str(event.cause) if isinstance(event, Decision) else "-"
    rule = event.rule if isinstance(event, Decision) else "-"
    cells = found.stream.full_name, str(record.seq), precise(record.time), record.kind, cause, rule, describe(event)
    return tuple(map(printable, cells))
