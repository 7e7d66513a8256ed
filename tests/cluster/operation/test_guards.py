"""Guards for which the real API server has the last word."""

import pytest

from tests.cluster.operation.test_configuration import configure as configure
from tests.cluster.steps.test_resources import config_map
from tests.cluster.workflows import alone, by_name, eventually, resource, shell
from tests.harness.api import ApiError

POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"
PLAIN_POD = {"containers": [{"name": "c", "image": "busybox"}]}


@pytest.fixture
async def policy(space):
    """No pod of the namespace may run as `deployer`, or have the label `banned`."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    here = {"matchLabels": {"kubernetes.io/metadata.name": space.name}}
    allowed = "object.spec.serviceAccountName != 'deployer' && !object.metadata.?labels.?banned.hasValue()"
    specs = {
        "ies": {
            "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
            "validations": [{"expression": allowed, "message": "not by this policy"}],
        },
        "ybindings": {"policyName": space.name, "validationActions": ["Deny"]},
    }
    for kind, spec in specs.items():
        await space.api.call("POST", POLICIES + kind, {"metadata": {"name": space.name}, "spec": spec})

    async def is_in_force():
        pod = {"metadata": {"name": "probe", "labels": {"banned": ""}}, "spec": PLAIN_POD}
        try:
            await space.api.raw("POST", space.url("Pod") + "?dryRun=All", pod)
        except ApiError as error:
            return "not by this policy" in str(error) or "ValidatingAdmissionPolicy" in str(error)

    await eventually(is_in_force)
    yield
    for kind in specs:
        await space.api.raw("DELETE", f"{POLICIES}{kind}/{space.name}")


async def test_a_resource_template_acts_only_with_a_token_that_its_pod_would_have(space, policy):
    for name in ("deployer", "unmounted", "writer"):
        await space.account(name, ("configmaps", "create"))
    await space.account("powerless")
    await space.patch("ServiceAccount", "unmounted", {"automountServiceAccountToken": False})
    by_policy, no_token = ("Error", "not by this policy"), ("Error", "would have no token")
    cases = {
        "forbidden": ({"serviceAccountName": "deployer"}, by_policy),
        "by-patch": ({"podSpecPatch": "serviceAccountName: deployer"}, by_policy),
        "by-executor": ({"executor": {"serviceAccountName": "deployer"}}, by_policy),
        "beside-executor": (
            {"serviceAccountName": "deployer", "executor": {"serviceAccountName": "writer"}},
            by_policy,
        ),
        "by-label": ({"podMetadata": {"labels": {"banned": "yes"}}}, by_policy),
        "account-unmounted": ({"serviceAccountName": "unmounted"}, no_token),
        "spec-unmounted": ({"automountServiceAccountToken": False}, no_token),
        "patch-unmounted": ({"podSpecPatch": "automountServiceAccountToken: false"}, no_token),
        "patched-down": ({"podSpecPatch": "serviceAccountName: powerless"}, ("Failed", ':powerless" cannot create')),
        "plain": ({"serviceAccountName": "writer"}, ("Succeeded", "")),
        "executor": (
            {
                "serviceAccountName": "powerless",
                "automountServiceAccountToken": False,
                "executor": {"serviceAccountName": "writer"},
            },
            ("Succeeded", ""),
        ),
    }
    for name, (fields, _) in cases.items():
        await space.submit(alone(resource("create", config_map(name)), **fields), name)
    for name, (_, (phase, words)) in cases.items():
        node = by_name(await space.outcome(name))[name]
        assert node["phase"] == phase and words in node.get("message", ""), node
        assert bool(await space.get("ConfigMap", name)) == (phase == "Succeeded")
    assert await space.pods() == []


async def test_a_resource_template_is_admitted_under_restricted_pod_security(space):
    await space.api.raw(
        "PATCH",
        f"/api/v1/namespaces/{space.name}",
        {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}},
    )
    assert (await space.run(alone(resource("create", config_map()))))["phase"] == "Succeeded"


async def test_secure_runs_only_the_approved_template_and_what_is_to_be_archived_stays(space, configure):
    await configure(workflowRestrictions={"templateReferencing": "Secure"}, persistence={"archive": True})
    await space.create("WorkflowTemplate", "approved", spec=alone(shell("true")))
    reference = {"workflowTemplateRef": {"name": "approved"}, "ttlStrategy": {"secondsAfterCompletion": 0}}
    specs = {"inline": alone(shell("true")), "overriding": reference | alone(shell("id")), "approved": reference}
    assert [(await space.run(spec, name))["phase"] for name, spec in specs.items()] == ["Error", "Error", "Succeeded"]
    assert [pod["metadata"]["name"] for pod in await space.pods()] == ["approved"]
    archived = {"workflows.argoproj.io/workflow-archiving-status": "Archived"}
    await space.patch("Workflow", "approved", {"metadata": {"labels": archived}})
    await space.without("Workflow", "approved")
    assert await space.get("Workflow", "overriding")
