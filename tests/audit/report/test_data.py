"""The explanations and badges in the data of a report."""

from tests.audit.report import incidents
from tests.audit.report.incidents import recorded, stored
from tiphys.controller.audit.explain.select_explainer import explainer_for
from tiphys.controller.audit.report.data import report_of
from tiphys.controller.model.events import workflow as e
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


def test_the_critical_path_refers_to_nodes_and_the_cause_is_that_of_explain(tmp_path):
    history = stored(tmp_path / "log.db", incidents.nightly())
    report = report_of(history)
    backoff = next(segment for segment in report.critical_path if segment.stage == "backoff")
    assert (report.nodes[backoff.node].label, backoff.end - backoff.start) == ("load", 30_000)
    assert (
        report.critical_path[-1].end - report.critical_path[0].start == report.events[-1].time - report.events[0].time
    )
    assert "ran out of memory" in report.cause
    assert report.cause in explainer_for(history).explain("").headline


def test_warning_events_are_on_the_slider_and_change_no_phase(tmp_path):
    log = incidents.run_of({"container": {"image": "i"}}, {"w": "place"})
    warning = e.WarningObserved("w", "uid-of-w", "FailedMount", 'secret "db" not found')
    report = report_of(stored(tmp_path / "log.db", [*log, e.Entry(len(log) + 1, log[-1].time + 9000, warning)]))
    assert (report.events[-1].node, 'secret "db" not found' in report.events[-1].text) == (0, True)
    assert [change.phase for change in report.nodes[0].lives[0].changes] == ["Pending"]
    assert [(each.stage, each.detail) for each in report.critical_path] == [("starting", "FailedMount")]


def test_a_hook_that_did_not_fire_stands_beside_its_node_with_the_reason(tmp_path):
    report = report_of(stored(tmp_path / "log.db", incidents.unfired_hook()))
    (hook,) = report.unfired_hooks
    owner = report.nodes[hook.after[0]]
    assert (hook.name, hook.label, owner.name) == ("w.build.hooks.page-on-call", "hooks.page-on-call", "w.build")
    assert hook.box == owner.box
    assert "its expression was false" in report.links[hook.lives[0].explanation.chain[0]].text
    assert owner.lives[0].outputs == {"result": "digest-4f2a"}


def test_a_recorded_run_has_its_unfired_hooks_too(tmp_path):
    report = report_of(incidents.recorded_from_argo(tmp_path / "log.db"))
    reasons = {hook.name: report.links[hook.lives[0].explanation.chain[0]].text for hook in report.unfired_hooks}
    assert "was not true when Argo looked" in reasons["w.b.onExit"]
    assert "w.onExit" not in reasons


def test_a_node_can_be_found_by_its_id_its_pod_and_its_step(tmp_path):
    history = stored(tmp_path / "log.db", incidents.nightly())
    node, shown = history.state().nodes["nightly-orders.load(1)"], report_of(history)
    culprit = shown.nodes[shown.root_cause]
    assert (culprit.id, culprit.lives[0].pod, culprit.step) == (node.id, node.pod.name, "load")
