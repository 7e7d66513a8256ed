"""What `what-if` reuses of a recorded run."""

import pytest
import yaml

from tests.audit.explain.helpers import played
from tests.audit.test_redecide import FAILING, STEPS, failed
from tests.engine.nodes.test_adoption import adopted, retried
from tests.engine.simulator import admitted, play
from tests.engine.test_generated import given
from tests.engine.test_transcripts import CASE, FOLDER
from tiphys.controller.audit.redecide import first_difference
from tiphys.controller.audit.whatif.assumptions import Assumptions
from tiphys.controller.audit.whatif.compare import first_divergence
from tiphys.controller.audit.whatif.recorded_run import RecordedRun
from tiphys.controller.audit.whatif.simulator import run_simulation
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.state.fold import fold


def test_after_a_manual_retry_the_latest_run_of_each_node_counts(bench):
    run = retried(failed(), {}, wiped=lambda node: node.failed)
    assert first_difference(bench.store(run.log)) is None
    answer = bench.what_if(STEPS)
    assert (answer["phase"], answer["divergence"], answer["changes"]) == ("Succeeded", None, [])
    assert "retried or taken back" in answer["notes"][0]


def test_an_adopted_workflow(bench):
    log = failed().log
    cut = next(each.seq for each in log if isinstance(each.event, e.PodObserved) and "b(0)" in each.event.node)
    assert first_difference(bench.store(adopted(fold(log[: cut - 1]), FAILING).log)) is None
    answer = bench.what_if(STEPS)
    assert (answer["phase"], answer["divergence"], answer["changes"]) == ("Failed", None, [])


def test_an_unchanged_spec_repeats_a_generated_run_event_for_event():
    for number in range(120):
        spec, world = given(number)
        log = play(admitted(spec), world).log
        recorded_run = RecordedRun(log)
        run = run_simulation(recorded_run.workflow, recorded_run.start, Assumptions(), recorded_run)
        assert run.log == log and first_divergence(recorded_run, run) is None, f"seed {number}"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.txt")), ids=lambda path: path.stem)
def test_an_unchanged_spec_repeats_each_of_the_engines_transcripts(path):
    for case in CASE.finditer(path.read_text()):
        log = played(yaml.safe_load(case["given"])).log
        run = run_simulation(log[0].event, log[0].time, Assumptions(), RecordedRun(log))
        assert (run.log, run.unknowns, run.assumed) == (log, [], {}), case["title"]
