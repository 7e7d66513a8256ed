"""Reading Argo's ConfigMap, and what stays in force when it is broken."""

import json

import pytest
import yaml

from tiphys.controller.kube.config.parallelism import LIMIT_LABEL, NO_LIMIT, Parallelism
from tiphys.controller.kube.config.schema import Broken, Config, config_in
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.pods.rate_limit import PodRateLimiter
from tiphys.controller.model.events.locks import slots_in
from tiphys.controller.service.runtime import RetryableError
from tiphys.store.sqlite.config_copy import FileConfigCopy

SETTINGS = {
    "parallelism": "3",
    "instanceID": "42",
    "images": "sleeper: {cmd: [sleep, 1]}",
    "nodeEvents": "enabled: no\r\nsendAsPod:\r\n",
    "executor": "",
}


def test_both_of_argos_layouts_read_as_go_reads_them():
    config, unsupported = config_in(SETTINGS)
    assert (config.parallelism, config.instance_id, config.images["sleeper"].cmd) == (3, "42", ["sleep", "1"])
    assert (config.node_events.enabled, config.workflow_events.enabled, unsupported) == (False, True, [])
    whole = yaml.safe_dump({key: yaml.safe_load(text) for key, text in SETTINGS.items()})
    assert config_in({"config": whole}) == (config, [])
    assert config_in({"config": "# nothing yet"}) == config_in({}) == (Config(), [])


def test_what_is_refused_or_unknown_is_named():
    config, unsupported = config_in(
        {
            "sso": "issuer: x",
            "executor": "{args: [-v], image: 'quay.io/argoproj/argoexec:v4'}",
            "images": "a: {command: [x]}",
            "metricsConfig": "modifiers: {pods_gauge: {disable: true}}",
            "workflowDefaults": "metadata: {name: a}",
        }
    )
    assert [name.split()[0] for name in unsupported] == [
        *("images.a.command", "metricsConfig.modifiers.pods_gauge.disable"),
        *("workflowDefaults.metadata.name", "executor.image"),
    ]
    assert config.executor.image == ""


@pytest.mark.parametrize(
    ("data", "named"),
    [
        ({"parallelism": "many"}, "parallelism"),
        ({"namespaceParallelism": "-1"}, "namespaceParallelism"),
        ({"images": "a: [b"}, "images:"),
        ({"config": "[1]"}, "object"),
        ({"config": "{}", "parallelism": "1"}, "must be the only one"),
        ({"instanceID": "a,b"}, "instanceID"),
        ({"resourceRateLimit": "limit: 10"}, "burst"),
        ({"executor": "resources: {limits: {cpu: lots}}"}, "executor.resources.limits.cpu"),
        ({"mainContainer": "resource: {}"}, "mainContainer.resource"),
        ({"metricsConfig": "metricsTTL: soon"}, "metricsTTL"),
        ({"podGCDeleteDelayDuration": "soon"}, "podGCDeleteDelayDuration"),
        ({"workflowDefaults": "spec: {serviceAcount: a}"}, "workflowDefaults.spec.serviceAcount"),
        ({"workflowDefaults": "spec: {templates: 3}"}, "workflowDefaults.spec.templates"),
        ({"workflowDefaults": "spec: {workflowMetadata: 3}"}, "workflowDefaults.spec.workflowMetadata"),
        ({"workflowDefaults": "spec: {executorPlugins: [{}]}"}, "workflowDefaults.spec.executorPlugins"),
        ({"workflowDefaults": "spec: {templateDefaults: {timeout: soon}}"}, "timeout"),
        ({"workflowDefaults": "metadata: {labels: {team: a b}}"}, "invalid label value"),
        ({"workflowDefaults": "metadata: {labels: {workflows.argoproj.io/controller-instanceid: b}}"}, "another"),
    ],
)
def test_a_broken_one_names_its_fault(data, named):
    with pytest.raises(Broken, match=named):
        config_in(data)


def test_defaults_may_rely_on_what_a_workflow_brings_and_yield_to_its_labels():
    spec = {"onExit": "report", "serviceAccountName": "{{workflow.parameters.account}}", "entrypoint": "main"}
    config, _ = config_in(
        {"workflowDefaults": json.dumps({"metadata": {"labels": {"a": "1", "b": "2"}}, "spec": spec})}
    )
    assert config.workflow_defaults.beneath({"labels": {"a": "own"}}) == spec | {
        "workflowMetadata": {"labels": {"b": "2"}}
    }


async def following(log, *versions):
    await (config_watcher := ConfigWatcher("settings")).keep_copy_in(FileConfigCopy(log))
    for data in versions:
        await config_watcher.changed(json.dumps({"data": data}).encode(), removed=False)
    await config_watcher.listed()
    return config_watcher


async def test_the_last_good_one_outlasts_a_broken_one_and_a_restart(tmp_path):
    log, good, broken = tmp_path / "log.db", {"parallelism": "3"}, {"parallelism": "many"}
    assert not (await following(log, broken)).read.is_set()
    assert (await following(log, good, broken)).now.parallelism == 3
    restarted = await following(log, broken)
    assert (restarted.read.is_set(), restarted.now.parallelism) == (True, 3)
    assert (await following(log)).now == Config()


async def test_a_namespaces_label_replaces_the_default_until_it_is_gone(tmp_path):
    parallelism = Parallelism(await following(tmp_path / "log.db", {"namespaceParallelism": "2"}))
    for name, limit in (("wide", "7"), ("free", "0"), ("typo", "x")):
        await parallelism.changed(json.dumps({"metadata": {"name": name, "labels": {LIMIT_LABEL: limit}}}), False)
    assert [parallelism.limit_of(slots_in(name)[1]) for name in ("wide", "free", "typo")] == [7, NO_LIMIT, 2]
    assert (parallelism.limit_of(slots_in("wide")[0]), parallelism.limits("free")) == (NO_LIMIT, False)
    parallelism.listing()
    await parallelism.listed()
    assert parallelism.limit_of(slots_in("wide")[1]) == 2


async def test_pods_past_the_burst_wait_until_the_limit_is_lifted(monkeypatch):
    monkeypatch.setattr("tiphys.controller.kube.pods.rate_limit.MAX_WAIT_SECONDS", 0.01)
    pace = PodRateLimiter()
    for _ in range(2):  # An unchanged limit that is read again does not fill the bucket.
        limit = config_in({"resourceRateLimit": "{limit: 0.001, burst: 2}"})[0].resource_rate_limit
        await pace.wait("ns", limit)
    with pytest.raises(RetryableError, match="rate-limit"):
        await pace.wait("ns", limit)
    await pace.wait("ns", None)
