"""Entries are written as streams close, and the backlog is worked off beside the workflows."""

import anyio
import pytest

from tests.audit.runs.logs import THE_DAY, backlog, listed, run_of, unindex, write
from tests.cli.invoking import answer, invoke
from tests.recorder import argo
from tests.service.rig import until, workflow
from tests.store.ageing import AnyRig, problems
from tests.store.logs import open_reader, query, schema, tamper
from tiphys.controller.model.events.workflow import PodObserved
from tiphys.controller.service.index import entries, indexer
from tiphys.controller.service.index.indexer import Indexer, run_indexer
from tiphys.controller.service.isolation.crash_loop import MAX_CRASHES, CrashCounter
from tiphys.controller.service.isolation.memory_budget import MemoryBudget
from tiphys.controller.service.workers import journal
from tiphys.store import open_log

ENTRIES = "SELECT * FROM index_entries ORDER BY stream"


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    for name in "FIRST_PAUSE_SECONDS", "INTERVAL_SECONDS", "AFTER_FAILURE_SECONDS", "REST_FACTOR":
        monkeypatch.setattr(indexer, name, 0.001)


async def test_a_worker_writes_the_entry_that_the_events_lead_to(any_log):
    await AnyRig(any_log).run(workflow("ab", "c", name="one"), workflow("a", name="two", template="retried"))
    written = query(any_log, ENTRIES)
    assert (len(written), backlog(any_log), problems(any_log)) == (2, [], [])
    assert answer(any_log, "index", "--rebuild") == {"indexed": 2, "unreadable": 0}
    assert query(any_log, ENTRIES) == written


async def test_a_resumed_worker_writes_it_too(any_log):
    run = run_of("w")
    await write(any_log, run.log[: [type(each.event) for each in run.log].index(PodObserved)])
    await (rig := AnyRig(any_log)).run()
    assert (rig.unclosed(), backlog(any_log)) == ([], [])


@pytest.mark.parametrize(("limit", "left"), [(1, []), (0, ["w"])])
async def test_a_large_recorded_run_is_not_indexed_anew_for_each_pod_that_goes(tmp_path, monkeypatch, limit, left):
    monkeypatch.setattr(journal, "MAX_NODES_TO_INDEX_AGAIN", limit)
    async with argo.recorder(log := tmp_path / "log.db") as watcher:
        await watcher.sees(argo.workflow(argo.node("w", phase="Succeeded"), phase="Succeeded"), argo.pod("w", 0))
        assert backlog(log) == []
        await watcher.sees(argo.pod("w", 0), removed=True)
    assert (backlog(log), problems(log)) == (left, [])


async def test_a_fault_in_an_entry_stops_no_workflow(any_log, monkeypatch, caplog):
    for name in "open_entry", "closed_entry":
        monkeypatch.setattr(journal, name, lambda _: 1 / 0)
    await (rig := AnyRig(any_log)).run(workflow("a"))
    assert (rig.unclosed(), backlog(any_log), "ns/w cannot be indexed" in caplog.text) == ([], ["w"], True)
    assert listed(any_log, "--pipeline", "w", "--phase", "Succeeded") == ["w"]


async def test_a_run_that_cannot_be_indexed_is_named_and_the_others_are_indexed(any_log, monkeypatch):
    await write(any_log, *(run_of(name, labels={"a": "b"}).log for name in ("damaged", "odd", "sound")))
    unindex(any_log)
    query(any_log, "UPDATE streams SET head = (SELECT head FROM streams WHERE name = 'odd') WHERE name = 'damaged'")
    real = entries.cause_of_workflow
    monkeypatch.setattr(entries, "cause_of_workflow", lambda state: 1 / 0 if state.root.name == "odd" else real(state))
    before = invoke(any_log, "stats", *THE_DAY)
    assert before.stdout.startswith("1 run finished") and "leave out 2 runs" in before.stderr

    result = invoke(any_log, "index")
    assert (result.exit_code, result.stdout, backlog(any_log)) == (1, "Indexed 1 run.\n", [])
    assert "ns/odd (uid-of-odd) cannot be indexed: ZeroDivisionError" in result.stderr and "ns/damaged" in result.stderr
    assert invoke(any_log, "stats", *THE_DAY).output == before.output
    assert problems(any_log)[-1].startswith("it could not be indexed (ZeroDivisionError")
    assert (listed(any_log), listed(any_log, "-l", "a=b")) == (["damaged", "odd", "sound"], ["odd", "sound"])


async def test_the_background_task_outlasts_a_missing_log_and_indexes_what_joins_the_backlog(
    any_log, monkeypatch, caplog
):
    monkeypatch.setattr(indexer, "BYTES_PER_BATCH", 1)
    with anyio.fail_after(30):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run_indexer, open_log(any_log), MemoryBudget(1 << 30), CrashCounter())
            await until(lambda: "indexing is held up" in caplog.text)
            await write(any_log, *(run_of(name).log for name in "abc"))
            written = query(any_log, ENTRIES)
            async with open_log(any_log).open_index_writer() as writer:
                await writer.drop_entries()
            await until(lambda: not backlog(any_log))
            tasks.cancel_scope.cancel()
    assert query(any_log, ENTRIES) == written


async def test_a_stream_that_keeps_getting_the_process_killed_is_not_read_again(tmp_path, monkeypatch):
    await write(log := tmp_path / "log.db", run_of("huge").log, run_of("small").log)
    unindex(log)
    monkeypatch.setattr(crashes := CrashCounter(), "count", lambda work: MAX_CRASHES * ("huge" in work))
    indexed = []
    async with open_reader(log) as reader:
        await Indexer(open_log(log), reader, crashes=crashes).index_backlog(indexed.extend)
    assert [(info.stream.name, "was killed" in fault) for info, fault in indexer.faults_in(indexed)] == [("huge", True)]
    assert answer(log, "stats", *THE_DAY)["runs"] == 1


async def test_the_command_migrates_and_indexes_an_old_log_and_creates_none(tmp_path):
    log = tmp_path / "log.db"
    assert (invoke(log, "index").exit_code, log.exists()) == (1, False)
    with schema(4):
        await write(log, run_of("a").log, run_of("open", {"*": "run"}).log)
    assert (invoke(log, "index").stdout, invoke(log, "index").stdout) == ("Indexed 1 run.\n", "Indexed 0 runs.\n")
    (export := tmp_path / "a.jsonl").write_text(invoke(log, "export", "a").stdout)
    assert "is an export, which needs no index" in invoke(export, "index").stderr


@pytest.mark.parametrize("name", ["closed", "open"])
async def test_verify_finds_an_altered_entry(any_log, name):
    await write(any_log, run_of("closed").log, run_of("open", {"*": "run"}).log)
    tamper(any_log, f"UPDATE index_entries SET series = 'name/other' WHERE series = 'name/{name}'")
    [problem] = problems(any_log)
    assert problem.startswith("its entry in the index is not what its events lead to")
    invoke(any_log, "index", "--rebuild")
    assert problems(any_log) == []
