import pytest

from tiphys.controller.kube.evidence.editors import node_editor, spec_editor
from tiphys.controller.model.events.values import Actor
from tiphys.controller.model.spec.base import Controls

ARGO = "workflows.argoproj.io/"
LABELS = {"f:metadata": {"f:labels": {f"f:{ARGO}action": {}}}}


def labels(action):
    return {f"{ARGO}actor": "ann", f"{ARGO}actor-email": "ann.at.example.com", f"{ARGO}action": action}


def entry(manager, fields, time="2026-01-01T00:00:00Z"):
    return {"manager": manager, "time": time, "fieldsV1": fields}


@pytest.mark.parametrize("spec", [{"f:shutdown": {}}, {}], ids=["by field", "as a whole"])
def test_a_stop_through_argo_server_has_its_user(spec):
    managed = [entry("kubectl-create", {"f:spec": {".": {}, "f:entrypoint": {}}}), entry("argo", {"f:spec": spec})]
    found = spec_editor(labels("Stop"), managed, Controls(), Controls(shutdown="Stop"))
    assert found == Actor("ann", "ann.at.example.com", action="Stop", manager="argo")


def test_the_labels_of_another_action_name_nobody():
    managed = [entry("argo", LABELS), entry("kubectl-patch", {"f:spec": {"f:shutdown": {}}})]
    assert spec_editor(labels("Resume"), managed, Controls(), Controls(shutdown="Stop")) == Actor(
        manager="kubectl-patch"
    )


def test_the_labels_of_an_earlier_suspension_name_nobody():
    managed = [entry("argo", LABELS), entry("kubectl-edit", {"f:spec": {"f:suspend": {}}})]
    assert spec_editor(labels("Suspend"), managed, Controls(), Controls(suspend=True)) == Actor(manager="kubectl-edit")


def test_another_field_has_only_its_manager():
    managed = [entry("script", {"f:spec": {"f:activeDeadlineSeconds": {}}})]
    assert spec_editor(labels("Stop"), managed, Controls(), Controls(active_deadline_seconds=1)) == Actor(
        manager="script"
    )
    assert spec_editor({}, [], Controls(), Controls(active_deadline_seconds=1)) is None


def test_a_resumed_node_has_its_user():
    managed = [entry("argo", LABELS | {"f:status": {"f:nodes": {"f:w-1": {"f:phase": {}}}}})]
    assert node_editor(labels("Resume"), managed, "w-1", "Resume").user == "ann"
    assert node_editor(labels("Resume"), managed, "w-1", "Stop") == Actor(manager="argo")
