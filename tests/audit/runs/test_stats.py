"""`tiphys stats`."""

import dataclasses
import random
import time

import pytest

from tests.audit.runs import generated
from tests.audit.runs.logs import FAILS, HOUR, ONE_STEP, THE_DAY, backlog, run_of, unindex, write
from tests.audit.runs.recount import figures_in, recount, run_in
from tests.cli.invoking import answer, invoke
from tests.engine.nodes.test_adoption import retried
from tests.engine.simulator import START
from tests.recorder import argo
from tests.store.ageing import age
from tests.store.logs import query
from tiphys.controller.model.events import codec
from tiphys.store import retention
from tiphys.store.index import sql

RETRIED_STEP = "templates: [{name: main, steps: [[{name: a, template: retried}]]}]"
EVICTED = {"*": "run bad-node; wait 3; evict The node was low on resource: memory."}


def with_parameter(value: str) -> str:
    return f"{ONE_STEP}\narguments: {{parameters: [{{name: p, value: {value}}}]}}"


def fleet(seed: int, count: int) -> list[list]:
    """Over the day, the day before, and a little on each side. Some have not finished."""
    rng = random.Random(seed)
    pipelines = generated.pipelines(rng, 7, 3)
    streams = []
    for number in range(count):
        pipeline = dataclasses.replace(rng.choice(pipelines), failure_chance=0.2, retry_chance=0.5)
        start = START + rng.randrange(-27 * HOUR, 26 * HOUR)
        workflow = generated.admitted(pipeline, f"u{number}", f"n{number}", rng.choice("xy"), rng.randint(1, 2), start)
        entries = generated.played(rng, pipeline, workflow, start)
        streams.append(entries[:-3] if rng.random() < 0.1 else entries)
    return streams


def recounted(streams: list[list]) -> dict:
    runs = (run_in((each.time, each.event.KIND, codec.encode(each.event)) for each in one) for one in streams)
    return recount(runs, START, START + 24 * HOUR)


def stats(log, *arguments) -> dict:
    return answer(log, "stats", *THE_DAY, *arguments)


def only_step(log) -> dict:
    [pipeline] = stats(log)["pipelines"]
    [step] = pipeline["steps"]
    return step


@pytest.mark.parametrize("seed", range(2))
async def test_it_agrees_with_a_recount_at_every_stage_of_a_logs_life(tmp_path, database, seed, monkeypatch):
    monkeypatch.setattr(sql, "MEASURES_PER_PAGE", 7)
    monkeypatch.setattr(retention, "PAUSE_SECONDS", 0)
    streams = fleet(seed, 70)
    await write(log := tmp_path / "log.db", *streams)
    first = stats(log)
    assert figures_in(first) == recounted(streams)
    steps = [step for pipeline in first["pipelines"] for step in pipeline["steps"]]
    assert backlog(log) and 0 < sum(step["flakyAcrossRuns"] for step in steps) < sum(step["flaky"] for step in steps)
    assert sum(each["lost"]["attempts"] for each in first["causes"]) == sum(each["lost"]["attempts"] for each in steps)
    assert sum(each["failedRuns"] for each in first["causes"]) == first["failed"]

    (export := tmp_path / "all.jsonl").write_text("".join(invoke(log, "export", f"u{n}").stdout for n in range(70)))
    assert figures_in(stats(export)) == figures_in(first)
    assert invoke(log, "migrate", "--to", database.url).exit_code == 0
    assert backlog(database) == backlog(log)
    for each in log, database:
        assert stats(each) == first
        assert invoke(each, "index", "--rebuild").exit_code == 0
        assert (stats(each), backlog(each)) == (first, [])
        age(each, **{f"u{number}": 9 for number in range(0, 70, 3)})
        assert invoke(each, "prune", "--keep-for", "7d").exit_code == 0
        kept = [one for number, one in enumerate(streams) if number % 3 or one[-1].event.KIND != "WorkflowFinished"]
        assert figures_in(stats(each)) == recounted(kept)
        assert answer(each, "verify")["problems"] == []
        unindex(each)
        assert figures_in(stats(each)) == recounted(kept)


@pytest.mark.parametrize(
    ("runs", "flaky"),
    [
        ([(FAILS, "x"), ({}, "x")], 1),
        ([(FAILS, "x"), (FAILS, "x"), ({}, "x")], 2),
        ([(FAILS, "x"), ({}, "fixed")], 0),
        ([({}, "x"), (FAILS, "x")], 0),
        ([({"*": "run", "workflow": 'wait 1; edit shutdown "Terminate"'}, "x"), ({}, "x")], 0),
    ],
)
async def test_a_step_is_flaky_only_if_it_fails_by_itself_and_then_passes_on_the_same_inputs(tmp_path, runs, flaky):
    played = [run_of(f"w{n}", world, with_parameter(p), n, generate_name="w") for n, (world, p) in enumerate(runs)]
    await write(log := tmp_path / "log.db", *(run.log for run in played))
    assert (only_step(log)["flaky"], only_step(log)["flakyAcrossRuns"]) == (flaky, flaky)


async def test_redacted_inputs_are_not_taken_for_the_same(tmp_path):
    runs = run_of("w-bbbbb", FAILS, with_parameter("x")), run_of("w-ccccc", {}, with_parameter("y"), 1)
    await write(log := tmp_path / "log.db", *(run.log for run in runs))
    exports = (invoke(log, "export", run.state.workflow.uid, "--redact").stdout for run in runs)
    (export := tmp_path / "all.jsonl").write_text("".join(exports))
    assert (only_step(export)["runs"], only_step(export)["flaky"]) == (2, 0)
    assert answer(export, "stats")["runs"] == 2  # However long ago that was.


async def test_a_retried_attempt_is_lost_time_and_no_failure_of_the_step(any_log):
    await write(any_log, run_of("w", {"*(0)": "run; wait 7; exit 1", "*": "run; wait 3; exit 0"}, RETRIED_STEP).log)
    step = only_step(any_log)
    assert [step[key] for key in ("step", "runs", "failed", "flaky", "medianSeconds")] == ["a", 1, 0, 1, 3]
    assert step["lost"] == {"attempts": 1, "seconds": 7, "resourcesDuration": {}}


async def test_argo_retry_keeps_the_failure_that_it_wiped_and_counts_the_kept_step_once(any_log):
    spec = "templates: [{name: main, steps: [[{name: a, template: work}], [{name: b, template: work}]]}]"
    first = run_of("w", {"*.b": "run; wait 2; exit 1"}, spec)
    await write(any_log, first.log)
    assert stats(any_log)["failed"] == 1
    entries = retried(first, {}, lambda node: node.failed).log
    await write(any_log, entries[:-1], after=len(first.log))
    assert stats(any_log)["runs"] == 0
    await write(any_log, entries, after=len(entries) - 1)
    [pipeline] = stats(any_log)["pipelines"]
    assert [pipeline[key] for key in ("runs", "failed", "flaky")] == [1, 0, 1]
    assert [(step["step"], step["runs"], step["flaky"]) for step in pipeline["steps"]] == [("b", 1, 1), ("a", 1, 0)]


async def test_steps_have_the_same_name_in_every_run_loop_and_attempt(tmp_path):
    spec = """
    onExit: inner
    hooks: {started: {expression: "true", template: work}}
    templates:
      - name: main
        dag:
          tasks:
            - {name: loop, template: retried, withItems: [a.b, "c(d)"], hooks: {exit: {template: work}}}
            - {name: nested, template: inner}
            - {name: skipped, template: work, when: "false"}
      - {name: inner, retryStrategy: {limit: 1}, steps: [[{name: a, template: work}]]}
    """
    await write(log := tmp_path / "log.db", run_of("w.x", {}, spec).log)
    steps = {step["step"]: step["runs"] for step in stats(log)["pipelines"][0]["steps"]}
    assert steps == {"loop": 2, "loop.onExit": 2, "inner/a": 2, "hooks.started": 1}


async def test_one_bad_node_is_one_line_and_a_steps_own_failures_are_not_merged(any_log):
    await write(
        any_log,
        *(run_of(name, EVICTED, hour=hour, namespace=name).log for hour, name in enumerate("abc")),
        *(run_of(name, FAILS).log for name in "de"),
        run_of("invalid", errors=("spec.entrypoint is missing",)).log,
    )
    node, *others = stats(any_log)["causes"]
    assert [node[key] for key in ("kind", "subject", "failedRuns", "host")] == ["node", "bad-node", 3, "bad-node"]
    assert (len(node["pipelines"]), node["lastRun"]["name"], node["lost"]["seconds"]) == (3, "c", 9)
    assert [(each["kind"], each["step"], each["lastRun"]["name"]) for each in others] == [
        ("exit-code", "a", "d"),
        ("exit-code", "a", "e"),
        ("other", "", "invalid"),
    ]
    [restricted] = stats(any_log, "-n", "a")["causes"]
    assert (restricted["failedRuns"], restricted["lastRun"]["name"]) == (1, "a")


async def test_the_worst_come_first_and_are_compared_with_the_period_before(tmp_path):
    def slow(name, hour, seconds):
        return run_of(name, {"*": f"run; wait {seconds}; exit 0"}, hour=hour, generate_name="slow-", labels={"a": "b"})

    runs = slow("s1", -2, 10), slow("s2", 1, 30), slow("s3", 2, 10), run_of("\x1b[2Jbad", FAILS), slow("old", -25, 1)
    await write(log := tmp_path / "log.db", *(run.log for run in runs))
    lines = [" ".join(line.split()) for line in invoke(log, "stats", *THE_DAY).stdout.splitlines()]
    assert lines[0].startswith("3 runs finished from 2023-11-14T22:13:20Z to 2023-11-15T22:13:20Z, and 1 failed.")
    assert lines[4:6] == [
        r"ns \x1b[2Jbad 1 1 (100%) - 0 - - 2.0s -",
        "ns slow- 2 0 0% 0 20.0s (+100%) 30.0s (+200%) - -",
    ]
    for arguments in ["--sort-by", "slowdown", "--limit", "1"], ["-l", "a=b"], ["--pipeline", "slow"]:
        assert [each["pipeline"] for each in stats(log, *arguments)["pipelines"]] == ["slow-"]
    assert "… and 1 more pipeline." in invoke(log, "stats", *THE_DAY, "--limit", "1").stdout


async def test_the_default_period_is_the_last_thirty_days(tmp_path):
    now = (int(time.time() * 1000) - START) // HOUR
    await write(
        log := tmp_path / "log.db",
        *(run_of(f"w{n}", hour=now - 24 * n, generate_name="w").log for n in (1, 29, 31, 61)),
    )
    [pipeline] = answer(log, "stats")["pipelines"]
    assert (pipeline["runs"], pipeline["previous"]["runs"]) == (2, 1)
    assert invoke(log, "stats", "-n", "absent").stdout.startswith("No selected run finished from")
    assert invoke(log, "stats", "--until", "0001-01-02").stdout.startswith("No selected run finished from 1970")
    assert invoke(log, "stats", "--since", "1h", "--until", "2h").exit_code == 2


async def test_a_recorded_run_counts_with_what_argo_retry_wiped(any_log):
    def status(phase, *step):
        root = argo.node("w", "DAG", phase, [each["name"] for each in step])
        spec = {"workflowMetadata": {"labels": {"team": "data", "late": "{{workflow.name}}"}}}
        return argo.workflow(root, *step, phase=phase, spec=spec)

    period = "--since", "2027-01-15", "--until", "2027-01-16"
    async with argo.recorder(any_log) as watcher:
        await watcher.sees(
            status("Failed", argo.node("w.a", phase="Failed", within="w", message="Error (exit code 3)"))
        )
        assert (answer(any_log, "stats", *period)["causes"][0]["kind"], backlog(any_log)) == ("exit-code", [])
        await watcher.sees(status("Running"))
        assert [(run["phase"], run["labels"]) for run in answer(any_log, "list")] == [("Running", {"team": "data"})]
        await watcher.sees(status("Succeeded", argo.node("w.a", phase="Succeeded", within="w", at=10)))
    [step] = answer(any_log, "stats", "-l", "team=data", *period)["pipelines"][0]["steps"]
    assert [step[key] for key in ("step", "runs", "failed", "flaky")] == ["a", 1, 0, 1]


@pytest.mark.parametrize("damage", ["layout = '['", "exceptions = '[1]'", "numbers = substr(numbers, 1, 8)"])
async def test_a_damaged_index_is_reported_and_can_be_rebuilt(any_log, damage):
    await write(any_log, run_of("w").log)
    query(any_log, f"UPDATE index_entries SET {damage}")
    result = invoke(any_log, "stats", *THE_DAY)
    assert (result.exit_code, "run `tiphys index --rebuild`" in result.stderr) == (1, True)
    invoke(any_log, "index", "--rebuild")
    assert stats(any_log)["runs"] == 1
