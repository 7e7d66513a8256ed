"""What a platform team puts in a namespace's way."""

import contextlib

from tests.cluster.workflows import eventually
from tests.harness.api import ApiError, path

ADMISSION = "admissionregistration.k8s.io/v1"


@contextlib.asynccontextmanager
async def policy(space, resource, operation, allowed, probe):
    """A ValidatingAdmissionPolicy. It is in force once it refuses `probe`, which is a method, a URL and a body."""
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": [operation], "resources": [resource]}
    here = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": space.name}}}
    specs = {
        "validatingadmissionpolicies": {
            "matchConstraints": here | {"resourceRules": [rule]},
            "validations": [{"expression": allowed, "message": "the platform team says no"}],
        },
        "validatingadmissionpolicybindings": {"policyName": space.name, "validationActions": ["Deny"]},
    }

    async def is_in_force():
        try:
            await space.api.raw(probe[0], f"{probe[1]}?dryRun=All", probe[2])
        except ApiError as error:
            return "the platform team says no" in str(error)

    for plural, spec in specs.items():
        await space.api.raw("POST", f"/apis/{ADMISSION}/{plural}", {"metadata": {"name": space.name}, "spec": spec})
    try:
        await eventually(is_in_force)
        yield
    finally:
        for plural in specs:
            await space.api.raw("DELETE", f"/apis/{ADMISSION}/{plural}/{space.name}")


@contextlib.asynccontextmanager
async def lost_node(api, name):
    """A Node with no kubelet, on which nothing is scheduled but by name."""
    await api.raw("POST", path("v1", "Node"), {"metadata": {"name": name}, "spec": {"unschedulable": True}})
    try:
        yield {"podSpecPatch": f"nodeName: {name}"}
    finally:
        await api.raw("DELETE", path("v1", "Node", name=name))
