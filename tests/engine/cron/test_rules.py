"""Scheduled times that start no run. The service's tests cover the rest, with a clock and a runtime."""

import pytest

from tiphys.controller.engine.cron.rules import react, run_name
from tiphys.controller.model.events import cron
from tiphys.controller.model.events.workflow import Entry
from tiphys.controller.model.state.cron import fold_cron

DUE = 60_000


@pytest.mark.parametrize(
    ("fields", "runs", "rule"),
    [
        ({}, {run_name("c", DUE): cron.CronRun("uid")}, "cron.exists"),
        ({"stop_strategy": cron.StopStrategy("true")}, {}, "cron.stopped"),
        ({"when": "{{cronworkflow.name}}" * 101}, {}, "cron.when.error"),
    ],
)
def test_the_time_is_skipped_by_the_rule_that_applies(fields, runs, rule):
    definition = cron.CronDefinition(cron.CronSpec(("* * * * *",), **fields))
    opened = cron.CronOpened("uid", "ns", "c", definition, cron.CronSnapshot(0, 0, runs=runs))
    last = react(fold_cron([Entry(1, 0, opened)]), cron.CronTimeCame(DUE), DUE)[-1].event
    assert isinstance(last, cron.CronTimeSkipped) and last.rule == rule
