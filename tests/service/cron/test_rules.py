"""It starts at 12:00:30, with a schedule of every minute."""

import pytest

from tests.service.cron.rig import NOON, WORKFLOW, at, minute
from tiphys.controller.model.events import cron
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.times import SECOND, rfc3339
from tiphys.controller.service.metrics import argo
from tiphys.controller.service.runtime import RetryableError, TerminalError


async def test_runs_overlap_by_default_and_the_status_names_them(rig):
    await rig.start()
    await rig.wait(120)
    await rig.end(minute(1), Phase.ERROR)
    assert rig.created == [minute(1), minute(2)]
    assert [each["name"] for each in rig.status.pop("active")] == [minute(2)]
    last = "2026-03-01T12:02:00Z"
    assert rig.status == {"conditions": [], "lastScheduledTime": last, "succeeded": 0, "failed": 1, "phase": "Active"}


@pytest.mark.parametrize(("deadline", "minutes"), [(0, [1, 3]), (30, [1, 3]), (31, [1, 2])])
async def test_a_forbidden_time_runs_later_only_within_the_deadline(rig, deadline, minutes):
    await rig.start(concurrencyPolicy="Forbid", startingDeadlineSeconds=deadline)
    await rig.wait(120)
    await rig.end(minute(1))
    await rig.wait(30)
    assert rig.created == list(map(minute, minutes))


async def test_replace_terminates_first_and_starts_nothing_if_it_cannot(rig):
    await rig.start(concurrencyPolicy="Replace")
    await rig.wait(120)
    assert (rig.terminated, rig.created) == ([minute(1)], [minute(1), minute(2)])
    rig.faults["terminate"] = TerminalError("no right")
    await rig.wait(60)
    assert (len(rig.created), rig.status["conditions"][0]["type"]) == (2, "SubmissionError")


async def test_a_replacement_starts_only_once_the_run_before_has_ended_even_across_a_restart(rig):
    rig.runs_stop_at_once = False
    await rig.start(concurrencyPolicy="Replace")
    await rig.wait(90)
    await rig.start()
    assert (set(rig.terminated), rig.created) == ({minute(1)}, [minute(1)])
    await rig.end(minute(1), Phase.FAILED)
    assert rig.created == [minute(1), minute(2)]


async def test_a_replacement_that_has_had_to_wait_does_not_start_while_suspended(rig):
    rig.runs_stop_at_once = False
    await rig.start(concurrencyPolicy="Replace")
    await rig.wait(90)
    await rig.edit(suspend=True)
    await rig.end(minute(1), Phase.FAILED)
    assert rig.created == [minute(1)]
    await rig.edit(suspend=False)
    assert rig.created == [minute(1), minute(2)]


async def test_runs_policies_and_errors_are_counted(rig, monkeypatch):
    counted = []
    for counter in (argo.cron_triggers, argo.cron_policies, argo.errors):
        monkeypatch.setattr(counter, "add", lambda *labels: counted.append(labels[-1]))
    await rig.start(concurrencyPolicy="Forbid")
    await rig.wait(120)
    await rig.edit(concurrencyPolicy="Replace")
    rig.faults["create"] = TerminalError("quota")
    await rig.wait(60)
    await rig.edit(timezone="Mars")
    assert counted == [
        "default",
        "Forbid",
        "default",
        "Replace",
        "CronWorkflowSubmissionError",
        "CronWorkflowSpecError",
    ]


@pytest.mark.parametrize(("deadline", "minutes"), [(0, [3]), (45, [2, 3])])
async def test_suspend_and_resume(rig, deadline, minutes):
    await rig.start(suspend=True, startingDeadlineSeconds=deadline)
    await rig.wait(120)
    await rig.edit(suspend=False)
    await rig.wait(30)
    assert (rig.skips(), rig.created) == (["suspended"] * 2, list(map(minute, minutes)))


async def test_history_limits_keep_those_that_ended_last(rig):
    await rig.start(successfulJobsHistoryLimit=2)
    await rig.wait(360)
    for number, outcome in ((3, "Succeeded"), (1, "Succeeded"), (2, "Succeeded"), (4, "Failed"), (5, "Error")):
        rig.now += SECOND
        await rig.end(minute(number), Phase(outcome))
    assert list(rig.runs) == list(map(minute, (1, 2, 5, 6)))
    await rig.edit(successfulJobsHistoryLimit=0, failedJobsHistoryLimit="none")
    assert len(rig.runs) == 4
    await rig.edit(failedJobsHistoryLimit=0)
    assert (list(rig.runs), rig.status["succeeded"], rig.status["failed"]) == ([minute(6)], 3, 2)


async def test_a_stop_holds_until_the_status_is_edited(rig):
    await rig.start(stopStrategy={"expression": "cronworkflow.succeeded >= 1"})
    await rig.wait(60)
    await rig.end(minute(1))
    await rig.wait(120)
    assert (rig.created, rig.status["phase"]) == ([minute(1)], "Stopped")
    rig.worker.edited(cron.CronStatusEdited(cron.CronCounters()))
    await rig.step()
    await rig.wait(30)
    assert (rig.created, rig.status["phase"]) == ([minute(1), minute(4)], "Active")


SELDOM = "{{= cronworkflow.lastScheduledTime == nil || (now() - cronworkflow.lastScheduledTime).Seconds() > %d }}"


@pytest.mark.parametrize(
    ("start", "schedules", "gap", "expected"),
    [
        ("2020-03-07T10:00Z", ["30 2 * * *", "0 3 * * *"], 3600, ["03-07T10:30", "03-08T10:00"]),
        ("2020-10-31T09:00Z", ["30 1 * * *"], 7200, ["11-01T08:30"]),
    ],
)
async def test_when_gives_one_run_on_a_day_that_the_clocks_change(rig, start, schedules, gap, expected):
    rig.now = at(start)
    await rig.start(schedules=schedules, timezone="America/Los_Angeles", when=SELDOM % gap)
    await rig.wait(26 * 3600, stride=1800)
    assert [rfc3339(int(name[4:]) * SECOND)[5:16] for name in rig.created] == expected
    assert rig.skips() == ["when.false"]


async def test_when_reads_labels_and_annotations(rig):
    rig.metadata["labels"] = {"a.b/c": "on"}
    await rig.start(when="{{cronworkflow.labels.a.b/c}} == on && {{= cronworkflow.labels['a.b/c'] == 'on' }}")
    await rig.wait(60)
    assert rig.created == [minute(1)]


@pytest.mark.parametrize(
    ("spec", "kind", "said", "failed"),
    [
        ({"when": "{{cronworkflow.nope}} == 1"}, "SubmissionError", "failed to resolve {{cronworkflow.nope}}", 1),
        ({"stopStrategy": {"expression": "1"}}, "SpecError", "not true or false", 0),
        ({"workflowSpec": WORKFLOW | {"entrypoint": "gone"}}, "SpecError", "cannot validate Workflow", 0),
        ({"workflowSpec": {"workflowTemplateRef": {"name": "gone"}}}, "SpecError", "not found", 0),
        ({"workflowSpec": None}, "SpecError", "a spec is required", 0),
        ({"schedules": "* * * * *"}, "SpecError", "spec.schedules", 0),
        ({"schedule": "* * * * *"}, "SpecError", "schedule", 0),
    ],
)
async def test_a_fault_is_a_condition_until_it_is_mended(rig, spec, kind, said, failed):
    sound = dict(rig.spec)
    await rig.start(**spec)
    await rig.wait(60)
    (condition,) = rig.status["conditions"]
    assert (rig.created, condition["type"], rig.status["failed"]) == ([], kind, failed)
    assert said in condition["message"]
    rig.spec = sound
    await rig.edit()
    await rig.wait(60)
    assert (rig.created, rig.status["conditions"]) == ([minute(2)], [])


async def test_a_new_schedule_has_no_missed_times(rig):
    await rig.start(schedules=["@yearly"], startingDeadlineSeconds=9999)
    await rig.wait(120)
    await rig.edit(schedules=["* * * * *"])
    await rig.wait(30)
    assert rig.created == [minute(3)]


async def test_runs_do_not_pile_up_while_the_cluster_is_away(rig):
    await rig.start()
    for _ in range(10):
        rig.now += 60 * SECOND
        rig.faults["create"] = RetryableError("no answer")
        assert not await rig.worker.step()
    await rig.step()
    assert (rig.created, rig.skips()) == ([minute(1), minute(10)], ["superseded"])
    assert rig.status["lastScheduledTime"] == rfc3339(NOON + 600 * SECOND)
