import pytest
import yaml
from msgspec.structs import replace

from tests.audit.explain.helpers import played
from tests.engine.nodes.test_adoption import adopted, retried
from tests.engine.simulator import admitted, play
from tests.engine.test_generated import given
from tests.engine.test_transcripts import CASE, FOLDER
from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.redecide import first_difference
from tiphys.controller.audit.whatif.assumptions import Assumptions
from tiphys.controller.audit.whatif.compare import first_divergence
from tiphys.controller.audit.whatif.recorded_run import RecordedRun
from tiphys.controller.audit.whatif.simulator import run_simulation
from tiphys.controller.engine.policies import retry
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.names import RECORDER_ORIGIN
from tiphys.controller.model.state.fold import fold

STEPS = """
    templates:
    - name: main
      steps: [[{name: g, template: gate}], [{name: a, template: work}], [{name: b, template: retried}]]
"""
FAILING = {"w[2].b*": "run; wait 1; exit 1", "workflow": "wait 5; node w[0].g Succeeded"}


def failed():
    return play(admitted(STEPS), FAILING)


def test_a_changed_rule_is_named_at_its_first_decision(bench, monkeypatch):
    run = failed()
    history = bench.store(run.log)
    assert first_difference(history) is None
    monkeypatch.setattr(retry, "_default_policy", lambda _: "OnError")
    difference = first_difference(history)
    assert run.log[difference.seq - 1].event.node == "w[2].b(1)"
    assert "the log has NodeStarted w[2].b(1)" in difference.message
    assert "today's engine decides NodeChanged w[2].b: Failed" in difference.message


def test_a_difference_that_the_summary_hides_is_named_by_its_field(bench):
    log = failed().log
    entry = next(each for each in log if isinstance(each.event, e.PodRequested))
    entry.event.pod_request.spec["containers"][0]["image"] = "other"
    difference = first_difference(bench.store(log))
    assert difference.seq == entry.seq
    assert 'job.spec.containers[0].image was "other" and is now "i"' in difference.message


def test_a_decision_that_the_log_lacks(bench):
    log = failed().log
    difference = first_difference(bench.store(log[:-1]))
    assert (difference.seq, "the log ends" in difference.message) == (len(log), True)


def test_a_decision_that_the_engine_does_not_make(bench):
    log = failed().log
    difference = first_difference(bench.store([*log, replace(log[-1], seq=len(log) + 1)]))
    assert (difference.seq, "nothing more" in difference.message) == (len(log) + 1, True)


def test_a_recorded_stream_is_refused(bench):
    history = bench.store(failed().log[:1], RECORDER_ORIGIN)
    with pytest.raises(NotInLog, match="only recorded"):
        first_difference(history)
    result = bench("what-if", "w")
    assert (result.exit_code, "only recorded" in result.stderr) == (1, True)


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
