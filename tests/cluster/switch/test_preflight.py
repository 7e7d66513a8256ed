"""`tiphys preflight`, against an installation whose controller never runs."""

import json
import subprocess
from unittest.mock import ANY

import pytest
import yaml

from tests.cluster.workflows import Space, alone, shell
from tests.harness import provision, tools
from tests.harness.processes import TIPHYS
from tests.harness.rehearsal import argo

SECRETS = {"userNameSecret": {"name": "db", "key": "u"}, "passwordSecret": {"name": "db", "key": "p"}}
CLUSTER_STEP = {"name": "a", "templateRef": {"name": "shared", "template": "t", "clusterScope": True}}
PERSISTENCE = {"archive": True, "postgresql": {"host": "db", "tableName": "argo_workflows", **SECRETS}}


@pytest.fixture
def space(api, namespace):
    return Space(api, namespace)


async def install_argo(space, variables=None, *arguments, version="v4.1.2", **settings):
    deployment = argo.controller_deployment(variables, "--namespaced", *arguments)
    deployment["spec"]["replicas"] = 0
    (container,) = deployment["spec"]["template"]["spec"]["containers"]
    container["image"] = f"quay.io/argoproj/workflow-controller:{version}"
    await space.api.ensure(deployment, space.name)
    await space.create("ConfigMap", argo.CONFIG_MAP, data={"config": yaml.safe_dump(settings)})


def preflight(space, output="json"):
    done = subprocess.run([TIPHYS, "preflight", "-n", space.name, "-o", output], capture_output=True, text=True)
    return done.returncode, json.loads(done.stdout) if output == "json" else done.stdout


def places(items):
    return {(item["kind"], item["name"], item["field"]) for item in items}


async def test_its_values_reproduce_the_installation_and_it_changes_nothing(cluster, space, tmp_path):
    variables = {"POD_NAMES": "v1", "DEFAULT_REQUEUE_TIME": "2s", "HTTPS_PROXY": "http://bob:hunter2@proxy:3128"}
    defaults = {"metadata": {"finalizers": ["example.com/own"]}}
    await install_argo(
        space, variables | {"ARGO_BURST": "70"}, "--qps=50", persistence=PERSISTENCE, workflowDefaults=defaults
    )
    await space.create("Workflow", "w", spec=alone(shell("true")), status={"phase": "Running"})
    await space.create("WorkflowTemplate", "t", spec={"templates": [{"name": "t", "steps": [[CLUSTER_STEP]]}]})
    before = await space.api.items(space.url("Workflow"))

    code, report = preflight(space)
    assert (code, report["blockers"], report["argo"]["version"]) == (0, [], "v4.1.2")
    assert report["checked"] == {
        "WorkflowTemplate": 1,
        "CronWorkflow": 0,
        "Workflow": 1,
        "ClusterWorkflowTemplate": ANY,
    }
    assert report["values"] == {
        "configMap": {"name": argo.CONFIG_MAP},
        "singleNamespace": True,
        "databaseSecrets": ["db"],
        "extraArgs": ["--qps=50", "--burst=70"],
        "extraEnv": [{"name": "POD_NAMES", "value": "v1"}, {"name": "HTTPS_PROXY", "value": "FILL-IN"}],
        "clusterTemplates": True,
    }
    assert {field for *_, field in places(report["differences"])} == {"DEFAULT_REQUEUE_TIME", "HTTPS_PROXY"}
    assert "hunter2" not in json.dumps(report) + preflight(space, "text")[1]
    assert await space.api.items(space.url("Workflow")) == before
    (values := tmp_path / "values.yaml").write_text(preflight(space, "values")[1])
    assert f"--configmap={argo.CONFIG_MAP}" in tools.run(
        tools.helm(), "template", "tiphys", provision.CHART, "-f", values
    )


async def test_each_blocker_and_difference_is_named_where_it_is(space):
    await install_argo(
        space, {"EXPRESSION_TEMPLATES": "false"}, "--executor-plugins", artifactRepository={"hdfs": {"path": "/a"}}
    )
    saves = shell("true", outputs={"artifacts": [{"name": "a", "path": "/a"}]})
    windows = {"script": {"image": "i", "source": "s"}, "nodeSelector": {"kubernetes.io/os": "windows"}}
    for name, template in {"plugin": {"plugin": {"a": {}}}, "saves": saves, "windows": windows}.items():
        await space.create("WorkflowTemplate", name, spec=alone(template))
    await space.create("WorkflowTemplate", "broken", spec=alone({"steps": [[{"name": "a", "template": "absent"}]]}))
    retried = alone(shell("true", retryStrategy={"backoff": {"duration": "1"}}))
    await space.create("CronWorkflow", "nightly", spec={"schedules": ["@daily"], "workflowSpec": retried})
    await space.create("Workflow", "w", spec={"workflowTemplateRef": {"name": "plugin"}}, status={"phase": "Running"})

    code, report = preflight(space)
    assert code == 1
    assert {(kind, name) for kind, name, _ in places(report["blockers"])} == {
        ("Deployment", argo.CONTROLLER),
        *(("WorkflowTemplate", name) for name in ("plugin", "saves", "windows")),
        ("Workflow", "w"),
    }
    assert {"EXPRESSION_TEMPLATES", "--executor-plugins"} <= {field for *_, field in places(report["blockers"])}
    assert [item["name"] for item in report["invalid"]] == ["broken"]
    assert ("CronWorkflow", "nightly", "spec.workflowSpec.templates[0].retryStrategy.backoff") in places(
        report["differences"]
    )


@pytest.mark.parametrize(("version", "code"), [("v3.5.14", 1), ("v3.6.19", 0), ("v3.7.18", 0)])
async def test_argo_3_is_covered_from_3_6_with_its_spellings(space, version, code):
    await install_argo(space, version=version)
    locked = alone(shell("true"), synchronization={"mutex": {"name": "m"}}, podPriority=1)
    await space.create("CronWorkflow", "nightly", spec={"schedule": "@daily", "workflowSpec": locked})
    found, report = preflight(space)
    assert (found, [item["field"] for item in report["blockers"]]) == (code, ["image"] * code)
    assert [item["field"] for item in report["differences"] if item["name"] == "nightly"] == [
        "spec.workflowSpec.podPriority"
    ]


async def test_no_argo_is_a_blocker(space):
    code, report = preflight(space)
    assert (code, report["argo"]) == (1, None)
    assert f"no Deployment in {space.name}" in report["blockers"][0]["message"]
