"""Damaged streams on either database: of workflows, of CronWorkflows and of the recorder."""

import anyio
import pytest

from tests.cli.invoking import answer, invoke
from tests.recorder import argo
from tests.service.cron import rig as crons
from tests.service.rig import until, workflow
from tests.store.ageing import A_WEEK, AnyRig, finish, names, problems
from tests.store.logs import appending, connect, contents, open_reader, open_writer, query, tamper, write
from tiphys.controller.service.log import quarantine, retention
from tiphys.controller.service.log.recovery import run_with_recovery
from tiphys.controller.service.metrics import tiphys as tiphys_metrics
from tiphys.store import open_log
from tiphys.store.errors import LogCorrupt, LogError, StaleWriter


def alter_first_event(log, name):
    """It leaves the triggers as they were."""
    triggers = "SELECT sql FROM sqlite_schema WHERE type = 'trigger'"
    saved = [sql for (sql,) in query(log, triggers)] if hasattr(log, "exists") else []
    change = f"UPDATE events SET time = 1 WHERE seq = 1 AND stream IN (SELECT id FROM streams WHERE name = '{name}')"
    tamper(log, ";".join([change, *saved]))


def quarantined(log):
    return [name for (name,) in query(log, "SELECT name FROM streams WHERE origin = 'damaged'")]


async def test_a_damaged_stream_is_kept_and_reported_until_it_is_deleted(any_log, caplog):
    rig = AnyRig(any_log)
    rig.runtime.exit_code = None
    async with rig.controller() as workers:
        workers.admit(workflow("a", name="bad"))
        workers.admit(workflow("a", name="good"))
        await until(lambda: len(rig.runtime.pods) == 2)
    alter_first_event(any_log, "bad")
    [(events,)] = query(any_log, "SELECT count(*) FROM events")
    async with open_reader(any_log) as reader:
        before = await reader.progress()
        async with rig.controller() as workers:
            assert (list(workers.running), await workers.has_run("uid-of-bad")) == (["uid-of-good"], False)
        assert await reader.progress() > before  # Or the Lease would find the whole log out of date.
        with anyio.move_on_after(0.2):
            await quarantine.gauge_quarantined(open_log(reader.address), reader)
    assert tiphys_metrics.log_damaged.series == {("streams",): [1], ("files",): [0]}
    assert "event 1 of ns/bad is altered" in caplog.text and "tiphys prune --damaged" in caplog.text
    assert query(any_log, "SELECT count(*) FROM events")[0][0] >= events

    rig.runtime.exit_code = 0
    rig.runtime.pods.pop("bad[0].a")
    for node in list(rig.runtime.pods):
        rig.runtime.end(node)
    await rig.run(workflow("a", name="bad"))
    assert [(run["name"], run["phase"]) for run in answer(any_log, "list")].count(("bad", "Succeeded")) == 1
    [problem] = problems(any_log)
    assert "kept aside" in problem and "event 1 of ns/bad" in problem
    assert invoke(any_log, "prune", "--damaged", "--dry-run").stdout == invoke(any_log, "prune", "--damaged").stdout
    assert (problems(any_log), names(any_log)) == ([], ["bad", "good"])


async def test_retention_quarantines_what_it_finds_damaged(any_log):
    await finish(any_log, bad=9, good=8)
    alter_first_event(any_log, "bad")
    with anyio.fail_after(30):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(retention.run_retention, open_log(any_log), A_WEEK)
            await until(lambda: quarantined(any_log))
            tasks.cancel_scope.cancel()
    assert names(any_log) == quarantined(any_log) == ["bad"]


async def test_a_cron_workflow_goes_on_from_its_status(any_log):
    async with open_writer(any_log) as writer, open_reader(any_log) as reader:
        await (rig := crons.Rig(reader, writer)).start()
        await rig.wait(60)
        alter_first_event(any_log, "job")
        await rig.start()
        await rig.wait(60)
        assert (rig.created, quarantined(any_log)) == ([crons.minute(1), crons.minute(2)], ["job"])
        assert len(await reader.open_streams("cron")) == 1


@pytest.mark.parametrize("has_finished", [False, True])
async def test_the_recorder_records_the_workflow_anew(any_log, has_finished):
    seen = argo.sample("failed")
    seen["status"] = seen["status"] | ({} if has_finished else {"phase": "Running", "finishedAt": None})
    async with argo.recorder(any_log) as watcher:
        await watcher.sees(seen)
        nodes = (await watcher.state()).nodes.keys()
    alter_first_event(any_log, "w")
    async with argo.recorder(any_log) as watcher:
        await watcher.lists(seen)
        assert ((await watcher.state()).nodes.keys(), quarantined(any_log)) == (nodes, ["w"])


async def test_a_read_that_fails_on_a_byte_does_not_blind_its_reader(log):
    await write(log, appending("a", 1, 2, 3))
    tamper(log, "UPDATE events SET body = CAST(x'ff' AS TEXT) WHERE seq = 2")
    async with open_reader(log) as reader:
        with pytest.raises(LogCorrupt) as kept:
            await reader.stored_rows([("a", 0, 3)])
        await write(log, appending("a", 4))
        assert (await reader.stream("a")).version == 4, kept.value


async def test_another_writer_is_still_named(any_log):
    await write(any_log, appending("a", 1))
    with pytest.raises(StaleWriter, match="another writer"):
        await run_with_recovery(open_log(any_log), lambda: write(any_log, appending("a", 1, 2)))
    assert await contents(any_log) == {"a": [1]}


@pytest.mark.parametrize("is_a_database", [False, True])
async def test_a_file_that_was_never_a_log_is_left_alone(log, is_a_database):
    if is_a_database:
        with connect(log) as database:
            database.execute("CREATE TABLE theirs (x)")
    else:
        log.write_text("someone's notes\n" * 100)
    before = log.read_bytes()
    with pytest.raises(LogError, match="not a Tiphys log"):
        await run_with_recovery(open_log(log), lambda: write(log))
    assert log.read_bytes() == before


async def test_a_file_that_is_quarantined_is_unchanged_until_it_is_deleted(log):
    await write(log, appending("a", 1))
    log.write_bytes(damaged := log.read_bytes()[:-4096])
    await run_with_recovery(open_log(log), lambda: write(log, appending("b", 1)))
    [aside] = log.parent.glob("*damaged*Z")
    assert (aside.read_bytes(), await contents(log)) == (damaged, {"b": [1]})
    assert (invoke(log, "prune", "--damaged").stdout, list(log.parent.glob("*damaged*"))) == (f"{aside}\n", [])
