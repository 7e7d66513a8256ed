"""Deciding a logged run again."""

import pytest
from msgspec.structs import replace

from tests.audit.whatif.conftest import Bench
from tests.engine.simulator import admitted, play
from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.redecide import first_difference
from tiphys.controller.engine.policies import retry
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.names import RECORDER_ORIGIN

STEPS = """
    templates:
    - name: main
      steps: [[{name: g, template: gate}], [{name: a, template: work}], [{name: b, template: retried}]]
"""
FAILING = {"w[2].b*": "run; wait 1; exit 1", "workflow": "wait 5; node w[0].g Succeeded"}


def failed():
    return play(admitted(STEPS), FAILING)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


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
