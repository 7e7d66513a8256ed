"""Scheduled times that start no run. The service's tests cover the rest, with a clock and a runtime."""

import pytest

from tiphys.controller.engine.cron.conditions import evaluate_stop_strategy
from tiphys.controller.engine.cron.rules import react, run_name
from tiphys.controller.engine.cron.schedules import parse_schedule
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


@pytest.mark.parametrize(("labels", "stops"), [({}, False), ({"stop": "now"}, True)])
def test_a_label_that_is_absent_is_empty_in_a_stop_strategy(labels, stops):
    definition = cron.CronDefinition(cron.CronSpec(("* * * * *",)), labels=labels)
    state = fold_cron([Entry(1, 0, cron.CronOpened("uid", "ns", "c", definition, cron.CronSnapshot(0, 0)))])
    record = evaluate_stop_strategy(state, "cronworkflow.labels.stop != '' || cronworkflow.annotations['a.b'] != ''")
    assert (record.result, record.error) == (stops, "")


@pytest.mark.parametrize(
    "source",
    [
        "'stop' in cronworkflow.labels && cronworkflow.labels.stop != 'no'",
        "cronworkflow.labels.stop != 'no' && 'stop' in keys(cronworkflow.labels)",
        "cronworkflow.labels['st' + 'op'] != ''",
        "type(cronworkflow.labels) != 'map' || toJSON(cronworkflow.labels) contains 'stop'",
    ],
)
def test_reading_an_absent_label_does_not_make_it_present(source):
    definition = cron.CronDefinition(cron.CronSpec(("* * * * *",)), labels={"team": "a"})
    state = fold_cron([Entry(1, 0, cron.CronOpened("uid", "ns", "c", definition, cron.CronSnapshot(0, 0)))])
    record = evaluate_stop_strategy(state, source)
    assert (record.result, record.error) == (False, "")


def test_a_schedule_with_a_time_zone_may_end_in_a_newline():
    assert parse_schedule("CRON_TZ=UTC * * * * *\n")(0, 0) == DUE
