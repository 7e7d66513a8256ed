"""The explanations and badges in the data of a report."""

from tests.audit.report import incidents
from tests.audit.report.incidents import recorded, stored
from tiphys.controller.audit.explain.select_explainer import explainer_for
from tiphys.controller.audit.report.data import report_of
from tiphys.controller.model.names import RECORDER_ORIGIN


def test_every_node_carries_the_explanation_that_explain_gives(tmp_path):
    history = stored(tmp_path / "log.db", incidents.nightly())
    report, explainer = report_of(history), explainer_for(history)
    assert report.nodes[report.root_cause].name == "nightly-orders.load(1)"
    for node in report.nodes:
        shown, given = node.lives[0].explanation, explainer.explain(node.name)
        assert shown.headline == given.headline
        assert [report.links[index] for index in shown.chain + shown.notes] == [*given.chain, *given.notes]


def test_a_wiped_attempt_keeps_its_own_explanation(tmp_path):
    report = report_of(stored(tmp_path / "log.db", incidents.retried()))
    before, after = next(node.lives for node in report.nodes if node.name == "w.b")
    assert report.events[before.wiped - 1].kind == "WorkflowRetried"
    assert (before.changes[-1].phase, after.changes[-1].phase) == ("Failed", "Succeeded")
    assert all(report.links[index].seq < before.wiped for index in before.explanation.chain)
    assert report.links[after.explanation.chain[0]].seq > before.wiped


def test_a_recorded_workflow_has_a_report(tmp_path):
    report = report_of(stored(tmp_path / "log.db", recorded(), RECORDER_ORIGIN))
    before, after = next(node.lives for node in report.nodes if node.name == "w.b")
    assert "broke" in " ".join(report.links[index].text for index in before.explanation.chain)
    assert (before.wiped, after.changes[-1].phase) == (8, "Running")


def test_special_steps_have_badges_and_a_container_set_holds_its_containers(tmp_path):
    report = report_of(stored(tmp_path / "log.db", incidents.varied()))
    badges = {node.label: node.badge for node in report.nodes if node.badge}
    assert badges == {"db": "daemon", "ping": "HTTP", "deps": "cached", "build": "Container", "test": "Container"}
    last = next(node for node in report.nodes if node.label == "test")
    assert [report.nodes[index].label for index in (last.box, *last.after)] == ["ci", "build"]
