"""Chains that are very long, or that lead back past a manual retry or an adoption."""

from tests.audit.explain.helpers import history_of, printed
from tests.engine.nodes.test_adoption import STEPS, adopted, retried
from tests.engine.simulator import admitted, play, simulate
from tiphys.controller.audit.explain.select_explainer import explainer_for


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
