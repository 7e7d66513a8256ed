"""What `tiphys explain` shows of a CronWorkflow."""

import asyncio

import click

from tiphys.controller.audit.describe.events import describe
from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.explain.cron import CronExplanation, CronStep, explanation_of
from tiphys.controller.audit.history import History
from tiphys.controller.audit.list_runs import identity
from tiphys.controller.audit.lookup import runs_of
from tiphys.controller.cli.errors import in_one_line
from tiphys.controller.cli.params.timestamps import moment
from tiphys.controller.cli.render.terminal import columns, echo_json, echo_lines, printable
from tiphys.controller.model.events.workflow import Decision
from tiphys.controller.model.times import precise, rfc3339
from tiphys.store.interface import Backend


def explain_cron(log: Backend, reference: str, history: History, time: str, output: str) -> None:
    with in_one_line(NotInLog):
        account = asyncio.run(_account(log, reference, moment(time) if time else None))
    steps = list(map(_plain, account.steps))
    if output == "json":
        about = {"cronWorkflow": identity(history.run.info.stream), "time": account.time and rfc3339(account.time)}
        echo_json(about | {"headline": account.headline, "chain": steps})
        return
    rows = [[printable(str(step[key])) for key in ("seq", "time", "kind", "text")] for step in steps]
    echo_lines([click.style(printable(account.headline), bold=True), *(["", *columns(rows)] if rows else [])])


async def _account(log: Backend, reference: str, asked: int | None) -> CronExplanation:
    async with log.open_reader() as reader:
        return await explanation_of(reader, await runs_of(reader, reference), asked)


def _plain(step: CronStep) -> dict[str, object]:
    entry, event = step.entry, step.entry.event
    position = {"stream": step.stream, "seq": entry.seq, "time": precise(entry.time), "kind": event.KIND}
    return position | {"rule": event.rule if isinstance(event, Decision) else None, "text": describe(event)}
