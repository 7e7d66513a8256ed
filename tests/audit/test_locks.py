"""Every command, on workflows that wait for locks and declare metrics and labels."""

import asyncio
import copy
import json

import pytest

from tests.audit.contention import MUTEX, SEMAPHORE, contend, guarded
from tests.audit.explain.helpers import printed
from tests.audit.explain.sentences.test_rules import check_everything_is_explained, moments
from tests.audit.whatif.conftest import Bench
from tests.cli.invoking import answer, invoke

NAMES = ["first", "w", "whole", "stopped", "wide", "lost", "late"]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    return asyncio.run(contend(tmp_path_factory.mktemp("locks") / "log.db"))


@pytest.fixture
def bench(rig, tmp_path):
    bench = Bench(tmp_path)
    bench.log = rig.log
    return bench


def seconds(result) -> int:
    """Every run here starts at 22:13:20, and ends within the hour."""
    minutes, rest = result["status"]["finishedAt"][14:19].split(":")
    return (int(minutes) - 13) * 60 + int(rest) - 20


@pytest.mark.parametrize("name", NAMES)
def test_every_moment_is_explained(rig, name):
    for log in moments(rig.entries(name)):
        check_everything_is_explained(log)


@pytest.mark.parametrize(
    ("name", "node", "after", "words"),
    [
        ("w", "", 0, "a is waiting for the mutex ns/acme, held by node first-1845290576 of workflow ns/first."),
        ("w", "b", 10, "b is waiting for the mutex ns/acme, held by a of this workflow."),
        ("wide", "c", 0, "the semaphore ns/limits/k (limit 2), held by a of this workflow and b of this workflow."),
        ("whole", "", 10, "The workflow is waiting for the mutex ns/acme, held by node w-2078810217 of workflow ns/w."),
        ("late", "", 0, "waiting for a place under the namespaceParallelism of ns (limit 0), held by"),
    ],
)
def test_the_first_line_says_who_holds_the_lock(rig, name, node, after, words):
    log = rig.entries(name)
    assert words in printed([each for each in log if each.time <= log[0].time + after * 1000], node).split("\n")[0]


def test_a_wait_is_explained_afterwards(rig):
    assert "waited 5s in vain for the mutex ns/acme, held by node first-" in printed(rig.entries("stopped"))
    text = printed(rig.entries("w"), "b")
    assert "b waited 20s for the mutex ns/acme, held by node first-" in text
    assert "held by a of this workflow" in text
    assert "A metric was not emitted" in text


@pytest.mark.parametrize("name", NAMES)
def test_a_redacted_export_replays_and_names_nobody_else(rig, tmp_path, name):
    export = tmp_path / "export.jsonl"
    export.write_text(text := invoke(rig.log, "export", name, "--redact").stdout)
    assert [word for word in ("acme", "limits/", "ns/first") if word in text.replace(f"ns/{name}", "")] == []
    assert answer(export, "replay", name)["phase"] == answer(rig.log, "replay", name)["phase"]
    assert ("held by" in invoke(export, "explain", name).stdout) == (name not in ("first", "lost"))
    assert invoke(export, "report", name, "-o", tmp_path / "page.html").exit_code == 0


@pytest.mark.parametrize("name", NAMES[:-1])
def test_with_no_edit_a_run_is_as_it_was(rig, name):
    result = answer(rig.log, "what-if", name)
    assert (result["divergence"], result["status"]) == (None, answer(rig.log, "replay", name))


def test_others_cost_what_they_did_and_its_own_steps_what_they_would(rig, bench):
    spec = rig.entries()[0].event.spec
    assert seconds(bench.what_if(spec, "w[0].a={after: 60}")) == 10 + 60 + 10
    assert seconds(bench.what_if(spec, "w[0].a={after: 1}")) == 10 + 1 + 10
    unlocked = copy.deepcopy(spec)
    del unlocked["templates"][1]["synchronization"]
    assert seconds(bench.what_if(unlocked)) == 10


def test_a_semaphore_keeps_its_recorded_limit(bench):
    result = json.loads(bench("what-if", "wide", "-o", "json", "--assume=wide[0].a={after: 3}").stdout)
    assert (seconds(result), result["notes"]) == (3 + 10, [])


def test_a_lock_that_was_never_had_is_a_stated_guess(bench):
    result = bench("what-if", "late", "--assume=a=Succeeded")
    assert (result.exit_code, "never had its locks" in result.stdout) == (0, True)


def simulated(bench, spec, *options) -> str:
    return bench("simulate", bench.file(spec), *options).stdout


@pytest.mark.parametrize(("lock", "guesses"), [(MUTEX, False), (SEMAPHORE, True)])
def test_a_simulation_serialises(bench, lock, guesses):
    text = simulated(bench, guarded("w", "abc", lock=lock).spec)
    assert ("Succeeded after 3.0s" in text, "is taken to be 1" in text) == (True, guesses)


def test_a_simulation_finds_a_workflow_that_waits_for_itself(bench):
    text = simulated(bench, guarded("w", "a", synchronization=MUTEX).spec)
    assert "w[0].a: it would wait for default/Mutex/acme, which its own workflow holds, for ever" in text


def test_a_suspend_node_is_resumed_only_once_it_has_its_lock(bench):
    spec = guarded("w", "ab").spec
    spec["templates"][1] = {"name": "guarded", "synchronization": MUTEX, "suspend": {}}
    assert "Succeeded after 10.0s" in simulated(bench, spec, "--assume=guarded={after: 5}")
