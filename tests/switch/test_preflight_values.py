"""What is taken for Argo's controller, and what is copied from its pod."""

import json

import pytest

from tests.harness.rehearsal.argo import controller_deployment
from tiphys.controller.kube.argo_controller.command_line import argo_container, command_line_of
from tiphys.controller.kube.config.schema import Config
from tiphys.controller.switch.preflight.installation import Installation
from tiphys.controller.switch.preflight.report import Report
from tiphys.controller.switch.preflight.values import values_for


@pytest.mark.parametrize(
    ("container", "is_argo"),
    [
        ({"image": "gcr.io/ml-pipeline/workflow-controller:v3.6.7"}, True),
        ({"image": "bitnami/argo-workflow-controller@sha256:0"}, True),
        ({"image": "mirror/x:1", "command": ["/bin/workflow-controller"]}, True),
        ({"image": "argoproj/workflow-controller", "command": ["sh", "-c", "exec workflow-controller"]}, True),
        ({"image": "ghcr.io/kubeflow/kfp-scheduled-workflow-controller:2.5.0"}, False),
        ({"image": "argoproj/argocli", "args": ["--configmap", "workflow-controller"]}, False),
    ],
)
def test_only_argos_controller_is_taken_for_it(container, is_argo):
    assert bool(argo_container({"containers": [container]})) == is_argo


def test_sidecars_are_copied_but_no_password_is():
    variables = {
        "DB_PASS": "hunter2",
        "OTHER": "host=a password=hunter2",
        "GOOGLE_APPLICATION_CREDENTIALS": "/key.json",
    }
    deployment = controller_deployment(variables | {"RETRY_HOST_NAME_LABEL_KEY": "rack"})
    deployment["metadata"]["namespace"] = "argo"
    spec = deployment["spec"]["template"]["spec"]
    arguments = ["--port", "5432", "--token", "hunter2", "--password=hunter2", "postgresql://bob:hunter2@db", "--quiet"]
    spec["initContainers"] = [{"name": "proxy", "restartPolicy": "Always", "args": arguments}]
    annotations = {"eks.amazonaws.com/role-arn": "arn:aws:iam::1:role/argo", "meta.helm.sh/release-name": "prod"}
    installation = Installation(deployment, command_line_of(spec["containers"][0], "argo"), {}, annotations)
    values = values_for(installation, Config(), report := Report())

    assert "hunter2" not in json.dumps([values, report.differences])
    assert [each["value"] for each in values["extraEnv"]] == ["FILL-IN", "FILL-IN", "/key.json", "rack"]
    assert values["extraInitContainers"][0]["args"] == [*arguments[:3], *["FILL-IN"] * 3, "--quiet"]
    assert list(values["serviceAccountAnnotations"]) == ["eks.amazonaws.com/role-arn"]
    assert {each.field for each in report.differences} == {
        "DB_PASS",
        "OTHER",
        "proxy.args",
        *values["serviceAccountAnnotations"],
    }
