import pytest
from msgspec.structs import replace

from tests.service.cron.rig import NOON, Crash, minute
from tests.service.rig import Rig as WorkflowRig
from tests.service.rig import workflow
from tiphys.controller.model.events import cron
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.times import SECOND, rfc3339
from tiphys.controller.service.cron import journal
from tiphys.controller.service.runtime import RetryableError
from tiphys.store import open_log
from tiphys.store.retention import RetentionPolicy, prune

YEAR = 365 * 24 * 60


@pytest.mark.parametrize(("deadline", "last"), [(0, "missed"), (30, "missed"), (31, None)])
async def test_only_the_latest_missed_time_runs_and_only_within_the_deadline(rig, deadline, last):
    await rig.start(startingDeadlineSeconds=deadline)
    rig.now += 3 * YEAR * 60 * SECOND
    await rig.start()
    assert (rig.skips(), rig.created) == ((["superseded", last], []) if last else (["superseded"], [minute(3 * YEAR)]))


@pytest.mark.parametrize("moment", ["terminate", "create", "created", "publish"])
async def test_a_crash_between_decision_and_effect_neither_loses_nor_doubles_a_run(rig, moment):
    await rig.start(concurrencyPolicy="Replace", startingDeadlineSeconds=600)
    await rig.wait(60)
    rig.faults[moment] = Crash()
    with pytest.raises(Crash):
        await rig.wait(30)
    rig.now += SECOND
    await rig.start()
    assert (rig.created, set(rig.terminated)) == ([minute(1), minute(2)], {minute(1)})
    assert rig.status["lastScheduledTime"] == rfc3339(NOON + 120 * SECOND)


async def test_a_lost_answer_does_not_double_a_run(rig):
    await rig.start()
    rig.faults["created"] = RetryableError("no answer")
    await rig.wait(60)
    assert (rig.created, len(rig.status["active"])) == ([minute(1)], 1)


@pytest.mark.parametrize(("moment", "removed"), [("created", False), ("created", True), ("publish", False)])
async def test_a_run_that_ended_and_was_deleted_unseen_is_not_made_again(rig, moment, removed):
    await rig.start(startingDeadlineSeconds=600)
    rig.faults[moment] = Crash()
    with pytest.raises(Crash):
        await rig.wait(30)
    await WorkflowRig(rig.log).run(replace(workflow("a", name=minute(1)), namespace="default"))
    del rig.runs[minute(1)]
    if removed:
        await remove_closed(rig)
    await rig.start()
    assert (rig.created, rig.status["active"], rig.status["succeeded"]) == ([minute(1)], [], int(not removed))


async def remove_closed(rig):
    rig.query("UPDATE streams SET closed_at = 1 WHERE closed")
    return await prune(open_log(rig.log), RetentionPolicy(keep_for=60))


async def test_a_pruning_that_was_decided_is_finished_after_a_crash(rig):
    await rig.start(successfulJobsHistoryLimit=0, startingDeadlineSeconds=600)
    await rig.wait(30)
    rig.faults["delete"] = Crash()
    with pytest.raises(Crash):
        await rig.end(minute(1))
    await rig.start()
    await rig.start()
    assert (rig.runs, rig.created, rig.status["succeeded"]) == ({}, [minute(1)], 1)


async def successor_to(rig, rigs):
    """The same cluster, with an empty log."""
    other = await rigs()
    for name in ("metadata", "spec", "status", "runs", "now"):
        setattr(other, name, getattr(rig, name))
    return other


@pytest.mark.parametrize("evidence", ["status", "run"])
async def test_a_lost_log_repeats_no_run(rig, rigs, evidence):
    await rig.start(startingDeadlineSeconds=600)
    await rig.wait(60)
    other = await successor_to(rig, rigs)
    if evidence == "status":
        other.runs = {}
    else:
        other.status["lastScheduledTime"] = rfc3339(NOON)
    await other.start()
    await other.wait(30)
    assert other.created == [minute(2)]


async def test_another_controllers_runs_are_counted_once_and_its_missed_time_is_made_up(rig, rigs):
    await rig.start(startingDeadlineSeconds=600, concurrencyPolicy="Forbid")
    await rig.wait(60)
    await rig.end(minute(1))
    await rig.wait(60)
    other = await successor_to(rig, rigs)
    other.runs[minute(2)] = cron.CronRunSeen(minute(2), f"uid-{minute(2)}", Phase.FAILED, rig.now)
    other.now += 60 * SECOND
    await other.start()
    assert (other.created, other.status["succeeded"], other.status["failed"]) == ([minute(3)], 1, 1)

    rig.status, rig.runs, rig.now = other.status, {}, other.now  # And back again, to a log that is now behind.
    await rig.start()
    assert (rig.created, rig.status["failed"]) == ([minute(1), minute(2)], 1)


async def test_retention_keeps_the_log_bounded_and_the_schedule_goes_on(rig, monkeypatch):
    monkeypatch.setattr(journal, "MAX_STREAM_EVENTS", 20)
    await rig.start(stopStrategy={"expression": "cronworkflow.succeeded >= 30"})
    for number in range(1, 31):
        await rig.wait(60)
        await rig.end(minute(number))
        if number % 10 == 0:
            assert (await remove_closed(rig)).workflows >= 3
            assert rig.query("SELECT count(*), max(version) < 20 FROM streams") == [(1, 1)]
            await rig.start()
    assert (rig.created, len(rig.runs)) == (list(map(minute, range(1, 31))), 3)
    assert rig.status["phase"] == "Stopped"


async def test_a_crash_between_two_streams_leaves_one_open(rig, monkeypatch):
    async def crash(*_):
        raise Crash

    await rig.start(schedules=["@daily"])
    await rig.wait(43170, stride=43170)
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(journal.CronJournal, "close", crash)
        await rig.wait(86400, stride=86400)
    await rig.start()
    assert (len(rig.created), rig.query("SELECT closed FROM streams ORDER BY id")) == (2, [(1,), (0,)])


@pytest.mark.parametrize(("grace", "created"), [(10, []), (30, [minute(1)])])
async def test_a_new_leader_starts_the_run_that_fell_due_within_its_grace(rig, grace, created):
    await rig.start()
    rig.now, rig.grace = rig.now + 45 * SECOND, grace * SECOND
    await rig.start()
    assert rig.created == created
