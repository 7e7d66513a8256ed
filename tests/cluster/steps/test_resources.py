"""Resource templates against a real API server."""

import asyncio
import contextlib
import json
import sqlite3
import subprocess
from pathlib import Path

from tests.cluster.workflows import PATIENCE, alone, by_name, eventually, in_turn, resource, values
from tests.harness.api import documents
from tests.harness.cluster import REPOSITORY
from tests.harness.processes import TIPHYS
from tiphys.controller.kube.client.connect import connect
from tiphys.controller.kube.config.options import CommonOptions, Options
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.resources.network_policies import NetworkPolicies
from tiphys.controller.kube.resources.runner import ResourceRunner
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.events.workflow import ResourceActed, ResourceRefused, WorkflowAdmitted
from tiphys.controller.model.resources import ResourceAction, ResourceRequest, Target
from tiphys.controller.service.runtime import EffectRequest
from tiphys.store import open_log
from tiphys.store.retention import RetentionPolicy


def config_map(name="c", labels=None, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": labels or {}}, "data": data}


def phases(status):
    return [node["phase"] for name, node in sorted(by_name(status).items()) if name.startswith("s")]


def events(controller, kind):
    with sqlite3.connect(f"file:{controller.log}?mode=ro", uri=True) as log:
        return [json.loads(body) for (body,) in log.execute("SELECT body FROM events WHERE kind = ?", (kind,))]


OPTIONS = Options(
    CommonOptions(open_log(Path()), False, "", 0, 0, RetentionPolicy()),
    Settings(),
    "",
    "",
    None,
    True,
    False,
    0,
    1,
    None,
)
DATA = {"data": {"jsonPath": "{.data}"}}
GATE = {"successCondition": "data.state == open", "failureCondition": "data.state == broken"}


async def test_nulls_categories_and_a_change_of_strategy_are_taken_as_kubectl_takes_them(space):
    def deployment(finalizers, **more):
        pod = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
        spec = {"replicas": 0, "selector": {"matchLabels": {"a": "b"}}, "template": pod, **more}
        metadata = {"name": "d", "namespace": None, "labels": {"old": "yes"}, "finalizers": finalizers}
        return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}

    unannotated = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c", "annotations": {"old": None}}}
    await space.create("ConfigMap", "c", metadata={"annotations": {"old": "yes"}, "labels": {"old": "yes"}})
    strategy = {"data": {"jsonPath": "{.spec.strategy}{.metadata.finalizers}"}}
    status = await space.run(
        in_turn(
            resource("patch", unannotated),
            resource("apply", deployment(["example.com/a"])),
            resource("apply", deployment([], strategy={"type": "Recreate"}), outputs=strategy),
            resource("delete", "", "all", "-l", "old=yes"),
            resource("get", "", "deployment", "d"),
        )
    )
    assert phases(status) == [*["Succeeded"] * 4, "Failed"], status
    assert by_name(status)["s2"]["outputs"]["parameters"][0]["value"] == '{"type":"Recreate"}'
    assert "annotations" not in (await space.get("ConfigMap", "c"))["metadata"]  # It is not of the category `all`.


async def test_every_verb(space):
    status = await space.run(
        in_turn(
            resource("create", config_map(a="1"), outputs=DATA, setOwnerReference=True),
            resource("patch", config_map(b="2"), outputs=DATA),
            resource("patch", {"data": {"a": None}}, "cm", "c", mergeStrategy="merge", outputs=DATA),
            resource(
                "patch",
                [{"op": "add", "path": "/data/c", "value": "3"}],
                "configmap/c",
                mergeStrategy="json",
                outputs=DATA,
            ),
            resource("get", "", "ConfigMaps", "c", outputs={"data": {"jqFilter": ".metadata.ownerReferences[0].name"}}),
            resource("replace", config_map(d="4"), outputs=DATA),
            resource("apply", config_map(e="5", f="6"), outputs=DATA),
            resource("apply", config_map(e="7"), outputs=DATA),
            resource("apply", config_map(g="8"), "--server-side", "--field-manager=other", outputs=DATA),
            resource("delete", config_map()),
        )
    )
    assert [values(by_name(status)[f"s{i}"])["data"] for i in range(9)] == [
        *('{"a":"1"}', '{"a":"1","b":"2"}', '{"b":"2"}', '{"b":"2","c":"3"}', "w", '{"d":"4"}'),
        *('{"d":"4","e":"5","f":"6"}', '{"d":"4","e":"7"}', '{"d":"4","e":"7","g":"8"}'),
    ]
    assert (await space.get("ConfigMap", "c"), await space.pods()) == (None, [])


async def test_apply_removes_what_kubectl_apply_removes(space, cluster, tmp_path):
    def deployment(name, *variables):
        container = {"name": "c", "image": "busybox", "env": [{"name": each, "value": "1"} for each in variables]}
        pod = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container]}}
        spec = {"replicas": 0, "selector": {"matchLabels": {"a": "b"}}, "template": pod}
        return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}

    def kubectl_apply(manifest):
        (tmp_path / "m.json").write_text(json.dumps(manifest))
        cluster.kubectl("apply", "--namespace", space.name, "--filename", tmp_path / "m.json")

    for name in ("ours", "theirs"):
        kubectl_apply(deployment(name, "A", "B"))
        cluster.kubectl("set", "env", "--namespace", space.name, f"deploy/{name}", "OTHER=1")
    kubectl_apply(deployment("theirs", "B", "C"))
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "a"}}
    kubectl_apply(account | {"imagePullSecrets": [{"name": "old"}]})  # Unlike a pod's, this list is replaced whole.
    account["imagePullSecrets"] = [{"name": "new"}]
    await space.run(in_turn(resource("apply", deployment("ours", "B", "C")), resource("apply", account)))
    assert (await space.get("ServiceAccount", "a"))["imagePullSecrets"] == [{"name": "new"}]
    ours, theirs = [await space.get("Deployment", name, "apps/v1") for name in ("ours", "theirs")]
    assert ours["spec"] == theirs["spec"]
    assert {each["name"] for each in ours["spec"]["template"]["spec"]["containers"][0]["env"]} == {"B", "C", "OTHER"}


async def test_json_paths_print_what_kubectl_prints(space, cluster):
    ports = [{"name": "a", "port": 80}, {"name": "b", "port": 443}]
    await space.create("Service", "s", metadata={"labels": {"a.b/c-d": "x"}}, spec={"ports": ports})
    paths = [
        "{.metadata.labels.a\\.b/c-d}",
        "{.metadata.labels['a\\.b/c-d']}",
        "{.spec.ports[*].port}",
        "{.spec.ports[-1]}",
        "{.spec.ports[0:1].name}",
        '{.spec.ports[?(@.name=="b")].port}',
        "{.spec.ports[?(@.port>100)].name}",
        "{.spec.ports[?(@.nodePort!=1)].name}",
        "{.spec.ports[?(@.port!=80)].name}",
        '{range .spec.ports[*]}{.name}={.port}{"\\n"}{end}',
        "{..targetPort}",
        "ports: {$.spec.ports}",
        "{.spec.absent.deeper}",
        "{.status}",
        "{.spec.ports[0]['name','port']}",
    ]
    outputs = {f"p{i}": {"jsonPath": path} for i, path in enumerate(paths)}
    status = await space.run(alone(resource("get", "", "svc", "s", outputs=outputs)))
    printed = [cluster.kubectl("get", "-n", space.name, "svc", "s", "-o", f"jsonpath={path}") for path in paths]
    assert list(values(by_name(status)["w"]).values()) == printed


async def test_flags(space):
    for name, label in (("a", "x"), ("b", "x"), ("kept", "y")):
        await space.create("ConfigMap", name, metadata={"labels": {"l": label}})
    odd = config_map("odd") | {"colour": "red"}
    absent = {"name": {"jsonPath": "{.metadata.name}", "default": "none"}}
    status = await space.run(
        in_turn(
            resource("delete", "", "cm", "-l", "l=x", "--wait=true"),
            resource("delete", "", "cm", "never-was"),
            resource("create", odd),
            resource("create", odd, "--validate=false"),
            resource("create", config_map("dry"), "--dry-run=server"),
            resource("get", "", "cm", "dry", "--ignore-not-found", outputs=absent),
            resource("get", "", "cm", "workflow-controller-configmap", "-n", "default"),
            resource("get", "", "cm", "../secrets"),
        )
    )
    nodes = by_name(status)
    assert phases(status) == [
        "Succeeded",
        "Succeeded",
        "Failed",
        "Succeeded",
        "Succeeded",
        "Succeeded",
        "Failed",
        "Failed",
    ]
    assert 'unknown field "colour"' in nodes["s2"]["message"]
    assert values(nodes["s5"]) == {"name": "none"}
    assert 'in the namespace "default"' in nodes["s6"]["message"]
    assert "is not a valid name" in nodes["s7"]["message"]
    left = {each["metadata"]["name"] for each in await space.api.items(space.url("ConfigMap"))}
    assert left - {"kube-root-ca.crt"} == {"kept", "odd"}


async def test_an_account_without_the_right_is_refused_although_the_controller_has_it(space):
    await space.account("reader", ("configmaps", "get"))
    create = resource("create", config_map())
    status = await space.run(in_turn(create, create | {"serviceAccountName": "nobody"}, serviceAccountName="reader"))
    refused, unknown = by_name(status)["s0"], by_name(status)["s1"]
    assert (refused["phase"], refused["outputs"]["exitCode"]) == ("Failed", "64")
    assert f'User "system:serviceaccount:{space.name}:reader" cannot create' in refused["message"]
    assert unknown["phase"] == "Error" and 'serviceaccount "nobody" not found' in unknown["message"]
    assert await space.get("ConfigMap", "c") is None


async def test_only_changes_to_the_fields_read_are_logged_and_an_account_that_cannot_watch_polls(space, controller):
    await space.account("reader", ("configmaps", "get"))
    await space.create("ConfigMap", "c", data={"state": "shut", "other": "private"})
    await space.submit(alone(resource("get", config_map(), **GATE)))
    await space.submit(
        alone(resource("get", config_map(), successCondition='data.state in ["open"]'), serviceAccountName="reader"),
        "p",
    )

    async def judged(count):
        async def enough():
            return len(events(controller, "ResourceJudged")) >= count

        await eventually(enough)

    await space.node("p", "Running", workflow="p")
    await judged(2)
    await space.patch("ConfigMap", "c", {"data": {"other": "changed"}})
    await space.patch("ConfigMap", "c", {"data": {"state": "open"}})
    assert [(await space.outcome(name))["phase"] for name in "wp"] == ["Succeeded"] * 2
    seen = sorted(json.dumps(event["fields"]) for event in events(controller, "ResourceObserved"))
    assert seen == ['{"data.state": "open"}'] * 2 + ['{"data.state": "shut"}'] * 2
    assert "private" not in subprocess.check_output(
        [TIPHYS, "events", "w", "-o", "json", "--log", controller.log], text=True
    )


async def test_a_wait_ends_on_deletion_timeout_or_stop_and_can_be_retried(space):
    def wait(name, **template):
        return alone(resource("get", config_map(name), template=template, **GATE))

    for name in ("deleted", "shut"):
        await space.create("ConfigMap", name)
    specs = {
        "deleted": wait("deleted"),
        "timeout": wait("shut", timeout="2s"),
        "deadline": wait("shut", activeDeadlineSeconds=2),
        "stopped": wait("shut"),
        "retried": wait("late", retryStrategy={"limit": 50, "backoff": {"duration": "1s"}}),
    }
    for name, spec in specs.items():
        await space.submit(spec, name)
    for name in ("deleted", "stopped"):
        await space.node(name, "Running", workflow=name)
    await space.node("retried(0)", "Failed", "NotFound", workflow="retried")
    await space.delete("ConfigMap", "deleted")
    await space.patch("Workflow", "stopped", {"spec": {"shutdown": "Stop"}})
    await space.create("ConfigMap", "late", data={"state": "open"})
    ended = {name: await space.outcome(name) for name in specs}
    assert [status["phase"] for status in ended.values()] == ["Failed"] * 4 + ["Succeeded"]
    assert "The resource has been deleted" in ended["deleted"]["message"]
    assert "specified deadline" in ended["timeout"]["message"] == ended["deadline"]["message"]


async def test_generated_names_are_created_once_however_often_the_controller_is_killed(space, controller):
    generated = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"generateName": "made-", "labels": {"made": "here"}},
    }
    spec = in_turn(resource("create", generated))
    spec["templates"][0]["steps"][0][0]["withSequence"] = {"count": "400"}
    await space.submit(spec | {"parallelism": 20})

    async def made():
        return len(await space.api.items(space.url("ConfigMap") + "?labelSelector=made"))

    for threshold in (30, 120, 240):
        async with asyncio.timeout(60):
            while await made() < threshold:
                await asyncio.sleep(0.01)
        controller.restart()
    assert ((await space.outcome())["progress"], await made()) == ("400/400", 400)


async def test_after_a_crash_between_an_action_and_its_record(namespace):
    """A create finds its own object, and no other. A JSON patch cannot tell, so only an assignment is repeated."""
    workflow = WorkflowAdmitted("uid", namespace, "w", "", {}, Settings())
    targets = (Target("v1", "ConfigMap", "configmaps", "c", namespace),)
    create = ResourceRequest("create", "default", json.dumps(config_map()))
    assign, append = (
        ResourceRequest(
            "patch", "default", json.dumps([{"op": "add", "path": path, "value": value}]), flags={"type": "json"}
        )
        for path, value in (("/data", {}), ("/metadata/finalizers/-", "example.com/held"))
    )
    told = []
    async with asyncio.timeout(PATIENCE), connect() as connection:
        for request, action in ((1, create), (1, create), (2, create), (3, assign), (4, append)):
            order = EffectRequest(workflow, "w", "", request, told.append)
            await ResourceRunner(connection, ConfigWatcher(""), OPTIONS).run(
                order, ResourceAction(request, action, targets), asyncio.Event()
            )
    made, found, other, assigned, appended = told
    assert made == found == assigned == ResourceActed("w", made.uid)
    assert other == ResourceRefused("w", 'Error from server (AlreadyExists): configmaps "c" already exists')
    assert appended.uncertain


@contextlib.contextmanager
def pods_cut_off(cluster):
    """The cluster's plugin enforces no policy, so a rule in the cluster's own network namespace stands in for it."""
    rule = ["INPUT", "--in-interface", "pods0", "--jump", "DROP"]
    subprocess.run(cluster.inside("iptables", "--insert", *rule), check=True)
    try:
        yield
    finally:
        subprocess.run(cluster.inside("iptables", "--delete", *rule), check=True)


async def test_a_step_under_a_network_policy_acts_only_if_its_pod_reaches_the_api_server(space, cluster, controller):
    def step(name, team):
        return alone(resource("create", config_map(name), template={"metadata": {"labels": {"team": team}}}))

    controller.constants["tiphys.controller.kube.resources.network_probe.CONNECT_SECONDS"] = 2
    controller.terminate()
    controller.start()
    restricted = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
    await space.api.raw("PATCH", f"/api/v1/namespaces/{space.name}", restricted)
    deny = {
        "metadata": {"name": "deny"},
        "spec": {"podSelector": {"matchLabels": {"team": "a"}}, "policyTypes": ["Egress"]},
    }
    await space.api.raw("POST", f"/apis/networking.k8s.io/v1/namespaces/{space.name}/networkpolicies", deny)
    with pods_cut_off(cluster):
        blocked = (await space.run(step("blocked", "a"), "blocked"))["nodes"]["blocked"]
        unselected = await space.run(step("unselected", "b"), "unselected")
    allowed = await space.run(step("allowed", "a"), "allowed")  # As if a plugin's policy let it through.
    assert (blocked["phase"], unselected["phase"], allowed["phase"]) == ("Error", "Succeeded", "Succeeded")
    assert "cannot reach the API server" in blocked["message"] and "NetworkPolicy deny" in blocked["message"]
    made = [name for name in ("blocked", "unselected", "allowed") if await space.get("ConfigMap", name)]
    assert (made, await space.pods()) == (["unselected", "allowed"], [])


async def test_a_plugin_s_policies_are_found_with_the_shipped_rights(api, namespace, cluster):
    plural, kind = "ciliumclusterwidenetworkpolicies", "CiliumClusterwideNetworkPolicy"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "group": "cilium.io",
        "scope": "Cluster",
        "names": {"plural": plural, "kind": kind},
        "versions": [{"name": "v2", "served": True, "storage": True, "schema": schema}],
    }
    role = next(
        each for each in documents(REPOSITORY / "deploy/cluster-wide/manifests.yaml") if each["kind"] == "ClusterRole"
    )
    role["metadata"] = {"name": namespace}
    binding = [namespace, f"--clusterrole={namespace}", f"--serviceaccount={namespace}:lister"]
    cluster.kubectl("create", "serviceaccount", "lister", "--namespace", namespace)
    token = cluster.kubectl("create", "token", "lister", "--namespace", namespace).strip()

    async def credentials():
        return f"Bearer {token}"

    async def found(*expected):
        async def is_so():
            return await NetworkPolicies(connection.api_with(credentials)).limiting_egress_of(namespace, {}) == [
                *expected
            ]

        return await eventually(is_so)  # Rights and kinds take a moment to be in force.

    async with connect() as connection, contextlib.AsyncExitStack() as cleanup:
        cleanup.callback(cluster.kubectl, "delete", f"crd/{plural}.cilium.io", f"clusterrole/{namespace}")
        crd = {"metadata": {"name": f"{plural}.cilium.io"}, "spec": definition}
        await api.raw("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
        await api.raw("POST", "/apis/rbac.authorization.k8s.io/v1/clusterroles", role)
        cluster.kubectl("create", "rolebinding", *binding, "--namespace", namespace)
        assert await found(f"{plural}.cilium.io, which the controller cannot list (Forbidden)")
        cluster.kubectl("create", "clusterrolebinding", *binding)
        cleanup.callback(cluster.kubectl, "delete", "clusterrolebinding", namespace)
        assert await found()
        policy = {"apiVersion": "cilium.io/v2", "kind": kind, "metadata": {"name": "p"}, "specs": [{"egress": [{}]}]}
        await api.raw("POST", f"/apis/cilium.io/v2/{plural}", policy)
        assert await found(f"{kind} p")
