"""What `tiphys explain` and `tiphys replay` print for a CronWorkflow."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from tiphys.controller.audit.describe.events import describe
from tiphys.controller.audit.history import History
from tiphys.controller.audit.list_runs import stream_identity
from tiphys.controller.cli.render.terminal import align_columns, echo_json, echo_lines, printable
from tiphys.controller.model.events.workflow import Decision
from tiphys.controller.model.state.cron import CronState, cron_status
from tiphys.controller.model.times import precise, rfc3339

if TYPE_CHECKING:  # It imports the engine, which would slow the start of `tiphys replay`.
    from tiphys.controller.audit.explain.cron import CronEntry, CronExplanation


def echo_cron_explanation(history: History, explanation: "CronExplanation", output: str) -> None:
    chain = [_as_json(each) for each in explanation.entries]
    if output == "json":
        echo_json(
            {
                "cronWorkflow": stream_identity(history.run.info.stream),
                "time": explanation.time and rfc3339(explanation.time),
                "headline": explanation.headline,
                "chain": chain,
            }
        )
        return
    lines = [click.style(printable(explanation.headline), bold=True)]
    if chain:
        rows = [[printable(str(each[key])) for key in ("seq", "time", "kind", "text")] for each in chain]
        lines += ["", *align_columns(rows)]
    echo_lines(lines)


def _as_json(item: "CronEntry") -> dict[str, object]:
    event = item.entry.event
    return {
        "stream": item.stream,
        "seq": item.entry.seq,
        "time": precise(item.entry.time),
        "kind": event.KIND,
        "rule": event.rule if isinstance(event, Decision) else None,
        "text": describe(event),
    }


def echo_cron_status(history: History, state: CronState, output: str) -> None:
    if output == "json":
        echo_json(cron_status(state))
        return
    rows = [(label, printable(text)) for label, text in _status_rows(history, state)]
    as_of = f"As of event {state.version} of {len(history.records)}, {precise(state.time)}."
    echo_lines([*align_columns(rows), as_of])


def _status_rows(history: History, state: CronState) -> Iterator[tuple[str, str]]:
    status = cron_status(state)
    spec = state.definition.spec
    yield "CronWorkflow:", history.run.full_name
    yield "Schedules:", ", ".join(spec.schedules)
    yield "Phase:", f"{status['phase']} (suspended)" if spec.suspend else status["phase"]
    yield "Last scheduled:", status["lastScheduledTime"] or "never"
    yield "Runs:", f"{status['succeeded']} succeeded, {status['failed']} failed"
    yield from (("Active:", name) for name in state.active)
    yield from ((f"{kind}:", message) for kind, message in state.conditions.items())
