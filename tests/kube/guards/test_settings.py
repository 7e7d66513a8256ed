"""The other settings that guard something, and ConfigMaps that cannot be read."""

import asyncio
import json

import pytest
from click.testing import CliRunner

from tests.kube.config.test_config_map import following
from tests.kube.guards.scenes import REFERENCE, configure, pods_made, restrict
from tests.simulation.process import SETTINGS_NAME
from tests.simulation.scenes import play, spec_of
from tiphys.controller.cli.commands.cluster import controller
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.store.sqlite.config_copy import FileConfigCopy

STRICT = {"workflowRestrictions": "templateReferencing: Strict"}
CREATE = {"action": "create", "manifest": "{apiVersion: v1, kind: ConfigMap, metadata: {name: made}}"}


@pytest.mark.parametrize(
    "data",
    [
        {"workflowRestrictions": "templateReferencing: strict"},
        {"workflowRestrictions": "templateReference: Strict"},
        {"workflowRestrictions": "templateReferencing: [Strict"},
        {"workflowRestriction": "templateReferencing: Strict"},
        {"templateReferencing": "Strict"},
        {"config": '{"parallelism": 1, "workflowRestrictions": {"templateReferencing": "Strict"}'},
        {"config": "workflowRestrictions:\n  templateReferencing: Strict\nimages: [a"},
    ],
)
def test_while_a_restriction_cannot_be_read_only_what_it_would_allow_starts(data):
    async def script(scene):
        await restrict(scene, "")
        await configure(scene, **data)
        scene.submit("inline", spec_of())
        scene.submit("approved", REFERENCE)
        assert (await scene.ended("approved"))["phase"] == "Succeeded"
        await scene.restart()
        await asyncio.sleep(30)
        assert (scene.status("inline"), len(pods_made(scene))) == ({}, 2)
        await configure(scene, **dict.fromkeys(data))
        assert (await scene.ended("inline"))["phase"] == "Succeeded"

    play(script)


@pytest.mark.parametrize(
    "versions",
    [
        [{}, STRICT | {"parallelism": "many"}],
        [
            {},
            {"config": json.dumps({"workflowRestrictions": {"templateReferencing": "Strict"}, "parallelism": "many"})},
        ],
        [STRICT, {"workflowRestrictions": "{}", "parallelism": "many"}],
        [STRICT, {"workflowRestrictions": "["}],
        [{}, {"config": "{1: 2, workflowRestrictions: {templateReferencing: Strict}}"}],
        [{"workflowrestrictions": "TemplateReferencing: Strict"}],
    ],
)
async def test_a_guard_counts_whatever_else_is_broken(tmp_path, versions):
    config_watcher = await following(tmp_path / "log.db", *versions)
    assert config_watcher.now.workflow_restrictions.template_referencing == "Strict"


async def test_a_config_map_that_has_gone_or_is_forbidden_drops_no_guard(tmp_path):
    async def forbidden():
        await (config_watcher := ConfigWatcher("settings")).keep_copy_in(FileConfigCopy(log))
        config_watcher.failed(ApiError(403, "forbidden"))
        return config_watcher

    log = tmp_path / "log.db"
    assert not (await forbidden()).read.is_set()
    await following(log)
    assert not (await forbidden()).read.is_set()
    await following(log, STRICT)
    for config_watcher in (await forbidden(), await following(log)):
        assert (
            config_watcher.read.is_set() and config_watcher.now.workflow_restrictions.template_referencing == "Strict"
        )


def test_namespace_confines_workflows_schedules_and_deletions_but_what_runs_goes_on():
    async def script(scene):
        scene.submit("ended", spec_of(ttlStrategy={"secondsAfterCompletion": 20}))
        await scene.ended("ended")
        scene.lets_pods_end = False
        scene.submit("running", spec_of())
        await asyncio.sleep(3)
        scene.server.create(
            "cronworkflows",
            {"metadata": {"name": "c"}, "spec": {"schedules": ["* * * * *"], "workflowSpec": spec_of()}},
        )
        await configure(scene, namespace="other")
        scene.submit("new", spec_of())
        await asyncio.sleep(70)
        await scene.restart()
        assert scene.leader.process.controller.namespace == ""
        scene.lets_pods_end = True
        assert (await scene.ended("running"))["phase"] == "Succeeded"
        await asyncio.sleep(70)
        assert (set(scene.server.objects["workflows"]), scene.status("new")) == ({"ended", "running", "new"}, {})
        await scene.restart()
        assert scene.leader.process.controller.namespace == "other"

    assert play(script).errors == []


def test_initial_delay_leaves_time_for_an_edit_and_default_finalizers_are_added():
    async def script(scene):
        await configure(scene, initialDelay="20s", workflowDefaults={"metadata": {"finalizers": ["example.com/keep"]}})
        scene.submit("w", spec_of())
        await asyncio.sleep(15)
        scene.server.patch("workflows", "w", {"spec": {"serviceAccountName": "given"}})
        await scene.ended("w")
        assert [pod["spec"].get("serviceAccountName") for pod in pods_made(scene)] == ["given"]
        assert scene.server.get("workflows", "w")["metadata"]["finalizers"] == ["example.com/keep"]

    assert play(script).errors == []


def test_a_default_of_suspend_starts_nothing():
    async def script(scene):
        await configure(scene, workflowDefaults={"spec": {"suspend": True}})
        scene.submit("w", spec_of())
        await asyncio.sleep(30)
        assert pods_made(scene) == []
        scene.server.patch("configmaps", SETTINGS_NAME, {"data": {"workflowDefaults": None}})
        assert (await scene.ended("w"))["phase"] == "Succeeded"

    play(script)


@pytest.mark.parametrize(
    ("settings", "fields", "named"),
    [
        ({"kubeConfig": {"secretName": "s", "secretKey": "k"}}, {}, "kubeConfig"),
        ({}, {"automountServiceAccountToken": False}, "would have no token"),
    ],
)
def test_a_resource_template_does_not_act_with_a_token_that_its_pod_would_not_use(settings, fields, named):
    async def script(scene):
        await configure(scene, **settings)
        scene.submit("w", spec_of({"name": "main", "resource": CREATE}, **fields))
        status = await scene.ended("w")
        assert (status["phase"], scene.server.find("configmaps", "made")) == ("Error", None)
        assert named in status["message"]

    play(script)


def test_a_resource_template_waits_for_quota_as_its_pod_would():
    async def script(scene):
        scene.server.quota_is_full = True
        scene.submit("w", spec_of({"name": "main", "resource": CREATE}))
        await asyncio.sleep(200)
        assert "exceeded quota" in scene.status("w")["nodes"]["w"]["message"]
        scene.server.quota_is_full = False
        assert (await scene.ended("w"))["phase"] == "Succeeded"

    play(script)


def test_a_wait_for_another_namespaces_semaphore_does_not_show_its_limit():
    async def script(scene):
        scene.lets_pods_end = False
        for namespace in ("other", "ns"):
            wanted = {"namespace": namespace, "configMapKeyRef": {"name": "private", "key": "k"}}
            scene.server.create("configmaps", {"metadata": {"name": "private"}, "data": {"k": "2"}})
            for index in range(3):
                scene.submit(f"{namespace}{index}", spec_of(synchronization={"semaphores": [wanted]}))
            await asyncio.sleep(5)
            messages.append(scene.status(f"{namespace}2")["message"])
            scene.server.delete("configmaps", "private")

    messages = []
    play(script)
    assert messages == [
        "Waiting for other/ConfigMap/private/k lock.",
        "Waiting for ns/ConfigMap/private/k lock. Lock status: 0/2",
    ]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("WORKFLOW_USER_OVERRIDE_ALLOWLIST", "volumes,PodSpecPatch"),
        ("WF_DEL_PROPAGATION_POLICY", "orphan"),
        ("EXPRESSION_TEMPLATES", "false"),
    ],
)
def test_a_variable_that_cannot_be_honoured_keeps_the_controller_from_starting(name, value, monkeypatch):
    for what in (
        "tiphys.controller.cli.commands.cluster.controller.run_until_signalled",
        "tiphys.controller.cli.long_running.start_logging",
        "gc.disable",
    ):
        monkeypatch.setattr(what, lambda *_: None)
    result = CliRunner().invoke(controller.command, env={name: value})
    assert result.exit_code == 2 and name in result.stderr


def test_argos_variables_confine_the_controller_as_its_flags_do(monkeypatch):
    monkeypatch.setenv("ARGO_NAMESPACED", "true")
    monkeypatch.setenv("ARGO_MANAGED_NAMESPACE", "team")
    monkeypatch.setenv("ARGO_CONFIGMAP", "ours")
    flags = controller.command.make_context("controller", []).params
    assert (flags["namespaced"], flags["managed_namespace"], flags["configmap"]) == (True, "team", "ours")


@pytest.mark.parametrize("settings", [{"initialDelay": "1h"}, {"workflowDefaults": {"spec": {"suspend": True}}}])
def test_a_workflow_that_a_setting_holds_back_can_be_terminated(settings):
    async def script(scene):
        await configure(scene, **settings)
        scene.submit("w", spec_of())
        await asyncio.sleep(20)
        scene.server.patch("workflows", "w", {"spec": {"shutdown": "Terminate"}})
        assert (await scene.ended("w"))["phase"] == "Failed" and not scene.server.all("pods")

    play(script)
