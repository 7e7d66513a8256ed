"""What `tiphys replay` shows of a CronWorkflow."""

from collections.abc import Iterator

from tiphys.controller.audit.history import History
from tiphys.controller.cli.render.terminal import columns, echo_json, echo_lines, printable
from tiphys.controller.model.state.cron import cron_status
from tiphys.controller.model.times import precise


def replay_cron(history: History, at: int | None, output: str) -> None:
    state = history.cron_state(at)
    if output == "json":
        echo_json(cron_status(state))
        return

    def rows() -> Iterator[tuple[str, str]]:
        status = cron_status(state)
        yield "CronWorkflow:", history.run.full_name
        yield "Schedules:", ", ".join(state.definition.spec.schedules)
        yield "Phase:", status["phase"] + " (suspended)" * state.definition.spec.suspend
        yield "Last scheduled:", status["lastScheduledTime"] or "never"
        yield "Runs:", f"{status['succeeded']} succeeded, {status['failed']} failed"
        yield from (("Active:", name) for name in state.active)
        yield from ((f"{kind}:", message) for kind, message in state.conditions.items())

    position = f"As of event {state.version} of {len(history.records)}, {precise(state.time)}."
    echo_lines([*columns([(label, printable(text)) for label, text in rows()]), position])
