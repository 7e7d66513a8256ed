"""`robfig.jsonl`: a schedule, a time, and the next four that robfig/cron 3.0.1 gave, or null if it refused."""

import json
from pathlib import Path

import pytest
import yaml

from tests.service.cron.rig import NOON, WORKFLOW, at
from tiphys.controller.engine.cron.schedules import next_time, parse_schedule
from tiphys.controller.engine.errors import SpecError
from tiphys.controller.lint.check import check_document
from tiphys.controller.model.events.cron import CronSpec
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.times import SECOND, rfc3339


def upcoming(start, count, *schedules, timezone=""):
    time, spec = start, CronSpec(schedules, timezone)
    return [time for _ in range(count) if time and (time := next_time(spec, start, time))]


def test_schedules_mean_what_they_do_to_argo():
    for line in Path(__file__).with_name("robfig.jsonl").read_text().splitlines():
        text, start, expected = json.loads(line)
        if expected is None:
            with pytest.raises(SpecError):
                parse_schedule(text)
        else:
            assert [time // SECOND for time in upcoming(start * SECOND, 4, text)] == expected, text


@pytest.mark.parametrize(
    ("schedule", "start", "expected"),
    [
        ("1 2 * * *", "2020-03-07T00:00Z", ["03-07T10:01", "03-09T09:01", "03-10T09:01"]),
        ("59 1 * * *", "2020-11-01T00:00Z", ["11-01T08:59", "11-01T09:59", "11-02T09:59"]),
    ],
    ids=["a skipped hour does not run", "a repeated hour runs twice"],
)
def test_daylight_saving(schedule, start, expected):
    times = upcoming(at(start), 3, schedule, timezone="America/Los_Angeles")
    assert [rfc3339(time)[5:16] for time in times] == expected


def test_schedules_share_a_time_and_do_not_move_an_interval():
    times = upcoming(NOON, 5, "*/2 * * * *", "@every 3m")
    assert [(time - NOON) // (60 * SECOND) for time in times] == [2, 3, 4, 6, 8]


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"schedules": ["@daily", "61 * * * *"]}, "spec.schedules[1]: '61 * * * *' is malformed: bad minute '61'"),
        ({"schedules": ["0 0 * * 7"]}, "Sunday is 0"),
        ({"schedules": ["1," * 600 + " * * * *"]}, "more than 1000 characters"),
        ({"schedules": ["@daily"] * 101}, "at most 100 schedules"),
        ({"timezone": "../../etc/passwd"}, "spec.timezone: there is no time zone"),
        ({"timezone": "UTC", "schedules": ["TZ=UTC @daily"]}, "cannot name a time zone when"),
        ({"stopStrategy": {"expression": "a >="}}, "spec.stopStrategy.expression: Invalid expression"),
    ],
)
def test_lint_names_what_is_wrong(spec, said):
    document = {"spec": {"schedules": ["@daily"], "workflowSpec": WORKFLOW} | spec}
    (finding,) = check_document(document, "CronWorkflow", Settings())
    assert said in str(finding)


def test_the_example_is_sound():
    document = yaml.safe_load((Path(__file__).parents[3] / "examples/cron/nightly.yaml").read_text())
    assert check_document(document, "CronWorkflow", Settings()) == []
