"""Missing pods, manual retries, long chains and conditions that are hard to take apart."""

import pytest
from msgspec.structs import replace

from tests.audit.explain.helpers import history_of, printed
from tests.engine.simulator import admitted, play, simulate
from tests.engine.test_adoption import STEPS, adopted, retried
from tiphys.controller.audit.explain.select_explainer import explainer_for
from tiphys.controller.engine.decide import Engine
from tiphys.controller.expressions.clauses import taken_apart
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.pods import Container, Exit, Pod
from tiphys.controller.model.state.fold import fold

ONE_POD = "templates: [{name: main, container: {image: i}}]"


def edited(log, kind, change):
    return [replace(each, event=change(each.event)) if isinstance(each.event, kind) else each for each in log]


@pytest.mark.parametrize(("after_gap", "words"), [(True, "A gap in the watch lay"), (False, "No gap in the watch lay")])
def test_a_missing_pod_says_where_it_was_and_whether_the_watch_had_a_gap(after_gap, words):
    log = simulate(ONE_POD, {"w": "run node-7; wait 300; gone"}).log
    text = printed(edited(log, e.PodGone, lambda gone: replace(gone, after_gap=after_gap)))
    assert "Root cause: w ended in Error because its pod went missing before it finished (on node node-7)." in text
    assert "22:18:20.000  A direct read found that pod w no longer exists." in text
    assert f"22:13:20.000  5m00s earlier it was last seen Running on node node-7. {words}" in text


def test_a_drained_pod_gives_its_disruption_reason():
    def drained(seen):
        reason = "" if seen.pod.deletion_grace is None else "EvictionByEvictionAPI: Eviction API: evicting"
        return replace(seen, pod=replace(seen.pod, disruption=reason))

    text = printed(edited(simulate(ONE_POD, {"w": "run n; wait 1; delete; gone"}).log, e.PodObserved, drained))
    assert "deleted before it finished (on node n, EvictionByEvictionAPI)." in text.split("\n")[0]
    assert "disruption reason EvictionByEvictionAPI: Eviction API: evicting." in text
    assert "No disruption reason" not in text


def test_last_lines_are_shown_and_their_escapes_stay_text():
    def with_output(seen):
        return replace(seen, pod=replace(seen.pod, last_output="loading\n\x1b]0;title\x07\x1b[2Jno space left"))

    text = printed(edited(simulate(ONE_POD, {"w": "exit 1 Bad\x1b[31m"}).log, e.PodObserved, with_output))
    assert "| loading\n" in text and r"| \x1b]0;title\x07\x1b[2Jno space left" in text and r"(Bad\x1b[31m)" in text


def test_after_a_manual_retry_kept_nodes_lead_to_where_they_ran_and_wiped_ones_are_mentioned():
    first = simulate(STEPS, {"w[0].a": "run node-a; exit 0", "w[1].b": "run; exit 3"})
    log = retried(first, {}, lambda node: node.failed or node.in_exit_handler).log
    explainer = explainer_for(history_of(log))
    kept = explainer.explain("w[0].a").chain
    assert "did not run again" in kept[0].text and kept[0].seq > len(first.log)
    assert "on node node-a" in kept[-1].text and kept[-1].seq < len(first.log)
    wiped = f"A manual retry (event {len(first.log) + 1}) wiped an earlier run from the status: b failed"
    for node in ("", "b"):
        text = printed(log, node)
        assert " succeeded after " in text.split("\n")[0] and f"{wiped}: main exited with code 3." in text


def test_an_attempt_that_only_the_wiped_run_had_is_still_explained():
    first = simulate("templates: [{name: main, steps: [[{name: a, template: retried}]]}]", {"*.a(*)": "exit 4"})
    text = printed(retried(first, {}, lambda node: True).log, "a(1)")
    assert "A manual retry then wiped this node" in text and "a(1) failed: main exited with code 4." in text


def test_an_adopted_node_says_that_its_past_is_not_in_the_log():
    before = play(admitted(STEPS), {"w[1].b": "run"})
    assert printed(adopted(before.state, {}).log, "a").endswith("whose past is not in this log.")


def test_a_long_chain_keeps_both_ends():
    tasks = [{"name": f"t{n}", "template": "work", "depends": f"t{n - 1}" if n else ""} for n in range(2000)]
    log = play(admitted({"templates": [{"name": "main", "dag": {"tasks": tasks}}]}), {"w.t0": "exit 9"}).log
    chain = explainer_for(history_of(log)).explain("w.t1999").chain
    assert len(chain) == 25 and "(3976 links are left out here.)" in [link.text for link in chain]
    assert chain[0].node == "w.t1999" and "exited with code 9" in chain[-1].text


def test_clauses_that_contradict_the_logged_result_are_not_given_a_truth():
    spec = "templates: [{name: main, steps: [[{name: a, template: work, when: 1 == 2 || 2 == 3}]]}]"
    log = simulate(spec).log
    assert "false  1 == 2\n" in printed(log, "a")
    assert "?      1 == 2\n" in printed(edited(log, e.ConditionEvaluated, lambda each: replace(each, result=True)), "a")


@pytest.mark.parametrize(
    ("source", "clauses"),
    [
        ('a == "x || y" or (b and c.or)', ['a == "x || y"', "b", "c.or"]),
        ("(a) == (b) && any(xs, {# > 1 && # < 3})", ["(a) == (b)", "any(xs, {# > 1 && # < 3})"]),
        ("!(a || b) && not (c)", ["a", "b", "not (c)"]),
        ("a && b ? c : d || e", ["a && b ? c : d || e"]),
        ("let x = 1; x > 0 && x < 2", ["let x = 1; x > 0 && x < 2"]),
        ("a?.b == 1 || steps['x-or-y'].ok", ["a?.b == 1", "steps['x-or-y'].ok"]),
    ],
)
def test_a_condition_is_cut_only_where_that_keeps_its_meaning(source, clauses):
    assert list(taken_apart(source, words=True).clauses()) == clauses


def test_an_artifact_that_cannot_be_loaded_is_named_with_its_place():
    spec = "{entrypoint: unpack, arguments: {artifacts: [{name: in, http: {url: u}}]}, templates: []}"
    log = play(admitted(spec), {"w": ""}).log
    loader = Container("init", init=True, exit=Exit(64, "Error", "artifact in: 404"))
    engine, seen = Engine(fold(log)), e.PodObserved("w", Pod("uid", "Failed", (loader,)))
    log.append(engine.observe(seen, log[-1].time))
    decisions = []
    list(engine.decide(seen, decisions))
    text = printed(log + decisions)
    assert "the container that loads its input artifacts failed: init: Error (exit code 64): artifact in: 404" in text
    assert "w was given artifact in (http u)." in text


@pytest.mark.parametrize(
    ("world", "said"),
    [
        ({"w": "deaf; run"}, ["w will end as Failed once its pod has stopped", "had not stopped in time"]),
        ({"w": "deaf; run; wait 50; resist frozen"}, ["Tiphys keeps trying", "was answered: frozen"]),
        ({"w": "deaf; run", "workflow": "wait 1; delete"}, ["will end in Error, and is waiting for w to stop"]),
    ],
)
def test_a_stop_that_has_yet_to_happen_says_what_it_waits_for(world, said):
    text = printed(play(admitted("{entrypoint: save, activeDeadlineSeconds: 2, templates: []}"), world).log, "")
    assert [each for each in said if each not in text] == []
