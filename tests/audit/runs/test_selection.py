"""Selecting runs gives the same answer from the index and from the events."""

import random

import pytest

from tests.audit.runs.logs import FAILS, HOUR, ONE_STEP, listed, run_of, unindex, write
from tests.cli.invoking import answer, invoke
from tests.engine.nodes.test_adoption import retried
from tests.engine.simulator import START
from tests.store.logs import open_reader, query, schema
from tiphys.controller.audit.list_runs import TimeWindow
from tiphys.controller.audit.runs import selection
from tiphys.controller.audit.runs.label_selector import parse_label_selector
from tiphys.controller.audit.runs.selection import RunSelection, last_success, select_runs
from tiphys.controller.model import names

LABELS_ITSELF = ONE_STEP + "\nworkflowMetadata: {labels: {team: data, own: '{{workflow.name}}'}}"


@pytest.fixture(params=["indexed", "unindexed"])
async def log(request, any_log):
    template = {"workflowTemplateRef": {"name": "etl"}}
    await write(
        any_log,
        run_of("etl-1", labels={"team": "data", "size": "10", names.CRON_LABEL: "nightly"}, written=template).log,
        run_of("etl-2", FAILS, hour=1, labels={"team": "database", "size": "9"}, written=template).log,
        run_of("nightly-7", hour=2, labels={"team": "", names.CRON_LABEL: "nightly"}, namespace="other").log,
        run_of("build-1", FAILS, LABELS_ITSELF, 3, labels={"team": "web", "size": "big"}, generate_name="build-").log,
        run_of("open", {"*": "run"}, LABELS_ITSELF, 4, labels={"subteam": "data", names.PHASE_LABEL: "Failed"}).log,
    )
    if request.param == "unindexed":
        unindex(any_log)
    return any_log


async def selected(log, selector="", **others) -> list[str]:
    async with open_reader(log) as reader:
        runs = await select_runs(reader, RunSelection(selector=parse_label_selector(selector), **others))
    return [run.info.stream.name for run in runs]


async def test_labels_select_as_in_kubectl(log):
    expected = {
        "team=data": ["etl-1", "build-1", "open"],
        "team==data,size": ["etl-1", "build-1"],
        "team!=data": ["etl-2", "nightly-7"],
        "team=": ["nightly-7"],
        "size in (9, 10)": ["etl-1", "etl-2"],
        "size notin (9,10)": ["nightly-7", "build-1", "open"],
        "!size": ["nightly-7", "open"],
        "size>9": ["etl-1"],
        "size<10": ["etl-2"],
        "own=build-1": ["build-1"],
        "eam=data": [],
        "TEAM=data": [],
        "te_m=data": [],
        f"{names.PHASE_LABEL}=Failed": ["etl-2", "build-1"],
        f"{names.COMPLETED_LABEL}!=true": ["open"],
    }
    assert {selector: await selected(log, selector) for selector in expected} == expected


async def test_a_pipeline_is_the_template_or_the_cron_or_the_prefix_or_the_name(log):
    expected = {
        "etl": ["etl-1", "etl-2"],
        "workflowtemplate/etl": ["etl-1", "etl-2"],
        "CronWorkflow/etl": [],
        "nightly": ["nightly-7"],
        "build-": ["build-1"],
        "build": ["build-1"],
        "open": ["open"],
        "' OR true --\0\udcff": [],
    }
    assert {pipeline: await selected(log, pipeline=pipeline) for pipeline in expected} == expected


async def test_namespaces_phases_and_times_select_and_an_empty_set_selects_nothing(log):
    assert await selected(log, namespaces={"other", "absent"}) == ["nightly-7"]
    assert await selected(log, namespaces=()) == await selected(log, phases=()) == []
    assert await selected(log, "team=data", phases=["Failed", "Running"]) == ["build-1", "open"]
    assert await selected(log, window=TimeWindow(START + HOUR, START + 2 * HOUR)) == ["etl-2", "nightly-7"]


async def test_pages_go_on_from_a_position_and_carry_the_cause(log, monkeypatch):
    monkeypatch.setattr(selection, "RUNS_PER_PAGE", 2)
    wanted, pages, after = RunSelection(["ns"]), [], None
    async with open_reader(log) as reader:
        while page := await select_runs(reader, wanted, newest_first=True, after=after, limit=3):
            pages.append([(run.info.stream.name, run.cause and run.cause.kind) for run in page])
            after = page[-1].position
    assert pages == [[("open", None), ("build-1", "exit-code"), ("etl-2", "exit-code")], [("etl-1", None)]]


async def test_numbers_in_labels_compare_the_same_in_sql_as_in_python(any_log):
    values = ["0", "00", "007", "7", "7x", "x7", "1e3", "1.5", "", "9223372036854775807", "9223372036854775808"]
    await write(any_log, *(run_of(f"w{n}", labels={"n": value, "m": "8"}).log for n, value in enumerate(values)))
    selectors = ["n>0", "n<1", "n>6,n<8", "n>9223372036854775806"]
    from_index = [await selected(any_log, each) for each in selectors]
    assert from_index == [["w2", "w3", "w9"], ["w0", "w1"], ["w2", "w3"], ["w9"]]
    unindex(any_log)
    assert [await selected(any_log, each) for each in selectors] == from_index


async def test_one_label_cannot_pass_for_another(any_log):
    await write(any_log, run_of("w", labels={'x"team': "data", "note": '","team":"data', "\0": "\0"}).log)
    assert (await selected(any_log, "team"), await selected(any_log, "note")) == ([], ["w"])


async def test_a_retry_reopens_the_run_with_its_new_labels(any_log):
    first = run_of("w", FAILS, labels={"try": "first"})
    await write(any_log, first.log)
    again = run_of("w", labels={"try": "second"}).state.workflow
    entries = retried(first, {}, lambda node: node.failed, again).log
    await write(any_log, entries[:-1], after=len(first.log))
    assert (await selected(any_log, "try=first"), await selected(any_log, phases=["Failed"])) == ([], [])
    assert await selected(any_log, "try=second", phases=["Running"]) == ["w"]
    await write(any_log, entries, after=len(entries) - 1)
    assert await selected(any_log, "try=second", phases=["Succeeded"]) == ["w"]


async def test_a_run_that_has_ended_has_its_cause_before_its_stream_is_closed(any_log):
    await write(any_log, run_of("w", FAILS).log, close=False)
    assert answer(any_log, "list")[0]["cause"]["text"] == "a failed: main exited with code 1."


@pytest.mark.parametrize("seed", range(3))
async def test_the_last_success_is_the_latest_to_start_earlier_whatever_is_indexed(any_log, seed):
    rng = random.Random(seed)
    facts = [(hour, rng.choice("ab"), rng.choice(["ns", "ns", "other"]), rng.random() < 0.6) for hour in range(14)]
    rng.shuffle(facts)  # As a recorder finds them.
    runs = (
        run_of(f"w{hour}", {} if passed else FAILS, hour=hour, namespace=namespace, generate_name=prefix).log
        for hour, prefix, namespace, passed in facts
    )
    await write(any_log, *runs)
    query(any_log, f"DELETE FROM index_entries WHERE stream % 3 < {seed}")
    query(any_log, f"INSERT INTO index_backlog SELECT id FROM streams WHERE id % 3 < {seed}")
    async with open_reader(any_log) as reader:
        for run, (hour, *pipeline, _) in zip(await select_runs(reader, RunSelection()), facts, strict=True):
            earlier = [other for other, *same, passed in facts if passed and same == pipeline and other < hour]
            found = await last_success(reader, run)
            assert (found and found.info.stream.name) == (f"w{max(earlier)}" if earlier else None)


async def test_a_log_of_the_last_release_answers_without_being_migrated(tmp_path):
    with schema(4):
        await write(log := tmp_path / "log.db", run_of("job-x7k2p", labels={"a": "b"}).log, run_of("job-daily").log)
    before = log.read_bytes()
    assert [run["pipeline"] for run in answer(log, "list")] == ["job-", "job-daily"]
    assert listed(log, "-l", "a=b") == listed(log, "--pipeline", "job") == ["job-x7k2p"]
    assert invoke(log, "explain", "@latest").exit_code == 0
    assert log.read_bytes() == before
