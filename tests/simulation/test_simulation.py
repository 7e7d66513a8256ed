"""A quick, fixed part of what `make soak` runs."""

import os
import subprocess
import sys

import pytest

from tests.simulation.cases import SEEDS_A_PLOT, Case, judge, judge_seed, play, report, shrunk
from tests.simulation.faults import Fault
from tests.simulation.planted import BUGS, first_to_catch, planted

PLOTS = 12
POD = {"container": {"image": "i", "command": ["c"]}}
SMALL = {
    "entrypoint": "main",
    "onExit": "pod",
    "podGC": {"strategy": "OnPodCompletion", "deleteDelayDuration": "0s"},
    "templates": [
        {"name": "main", "steps": [[{"name": "a", "template": "pod"}], [{"name": "b", "template": "pause"}]]},
        {"name": "pod", "synchronization": {"mutexes": [{"name": "m"}]}} | POD,
        {"name": "pause", "suspend": {"duration": "1"}},
    ],
}


@pytest.mark.parametrize("number", range(PLOTS))
def test_seeded_runs_keep_every_guarantee(number):
    for seed in range(number * SEEDS_A_PLOT, (number + 1) * SEEDS_A_PLOT):
        world = judge_seed(seed)
        assert not world.problems, report(world)


@pytest.mark.parametrize("moment", ["commit", "read", "write"])
def test_a_crash_before_or_after_any_commit_or_call_changes_nothing(moment):
    baseline = play(case := Case(0, 0, [SMALL], True, []))
    assert baseline.faults.passed[moment] > 5
    for at in range(1, baseline.faults.passed[moment] + 1):
        for kind in ("crash before", "crash after"):
            world = judge(case._replace(faults=[Fault(moment, at, kind)]), baseline)
            assert (len(world.faults.struck), world.problems) == (1, []), world.faults.struck


def test_a_seed_gives_the_same_run_in_any_process():
    program = "from tests.simulation.cases import *; print([judge_seed(s).server.history for s in range(3)])"
    first, second = (
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": hashing})
        for hashing in "12"
    )
    assert first == second and b"Succeeded" in first


@pytest.mark.parametrize("name", BUGS)
def test_each_bug_of_the_soak_can_still_be_planted(name):
    right = (function := BUGS[name].function).__code__
    with planted(BUGS[name]):
        assert function.__code__.co_code != right.co_code or function.__code__.co_consts != right.co_consts


def test_a_planted_bug_is_caught_and_shrinks():
    bug = BUGS[name := "pods that ended before a crash are never released"]
    seed = first_to_catch(name, 40)
    with planted(bug):
        small = shrunk(case := judge_seed(seed).case, bug.symptom)
    assert len(small.faults) == 1 and len(str(small)) < len(str(case))
    assert judge(small).problems == []
