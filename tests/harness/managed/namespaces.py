"""Namespaces with a quota, a LimitRange, one of the webhook's mutations, and an account with the least rights."""

import asyncio
import base64
import sys

from tests.harness.api import RBAC, Api, ApiError, Object, path
from tests.harness.cluster import Cluster
from tests.harness.daemons import NODE_IP
from tests.harness.managed import webhook

LABEL = "test.example/mutation"
PLATFORMS = {"shared": ("container-sidecar", "native-sidecar"), "openshift": ("restricted-v2",)}
EXECUTOR_RULE = {"apiGroups": ["argoproj.io"], "resources": ["workflowtaskresults"], "verbs": ["create", "patch"]}

_LIMITS = {
    "type": "Container",
    "defaultRequest": {"cpu": "2m", "memory": "8Mi"},
    "default": {"cpu": "1", "memory": "256Mi"},
    "max": {"memory": "4Gi"},
}
_QUOTA = {"pods": "4", "requests.cpu": "1", "limits.memory": "8Gi"}


async def start_webhook(cluster: Cluster, api: Api) -> None:
    """Unless it is running. It acts only on the namespaces that ask for it."""
    if (cluster.state / "webhook.log").exists():
        return
    certificate = cluster.state / "api.crt"
    cluster.start_inside("webhook", sys.executable, webhook.__file__, certificate, cluster.state / "api.key")
    hooks = [
        {
            "name": f"{name}.test.example",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "namespaceSelector": {"matchLabels": {LABEL: name}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
            "clientConfig": {
                "url": f"https://{NODE_IP}:{webhook.PORT}/{name}",
                "caBundle": base64.b64encode(certificate.read_bytes()).decode(),
            },
        }
        for name in webhook.MUTATIONS
    ]
    url = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
    await api.raw("POST", url, {"metadata": {"name": "managed"}, "webhooks": hooks})


async def mutate(api: Api, namespace: str, mutation: str) -> None:
    """It returns once a pod there gets the mutation."""
    labels = {LABEL: mutation}
    if mutation == "restricted-v2":
        labels["pod-security.kubernetes.io/enforce"] = "restricted"
    await api.raw("PATCH", path("v1", "Namespace", name=namespace), {"metadata": {"labels": labels}})
    pod = {"metadata": {"name": "trial"}, "spec": {"containers": [{"name": "main", "image": "busybox"}]}}
    async with asyncio.timeout(60):
        while True:
            try:
                made = str(await api.call("POST", path("v1", "Pod", namespace) + "?dryRun=All", pod))
            except ApiError:
                made = ""
            if webhook.SIDECAR["name"] in made or str(webhook.FIRST_ID) in made:
                return
            await asyncio.sleep(0.2)


async def restrict(api: Api, namespace: str, mutation: str, own_groups: list[str]) -> None:
    """Besides Argo's executor role, its account keeps only the API groups that the workflow itself works with."""
    rules = [EXECUTOR_RULE, *({"apiGroups": [group], "resources": ["*"], "verbs": ["*"]} for group in own_groups)]
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": "executor"},
        "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": namespace}],
    }
    await api.raw("DELETE", path(f"{RBAC}/v1", "RoleBinding", namespace, "default"))
    for each in (
        _named(f"{RBAC}/v1", "Role", "executor") | {"rules": rules},
        _named(f"{RBAC}/v1", "RoleBinding", "executor") | binding,
        _named("v1", "LimitRange", "limits") | {"spec": {"limits": [_LIMITS]}},
        _named("v1", "ResourceQuota", "quota") | {"spec": {"hard": _QUOTA}},
    ):
        await api.ensure(each, namespace)
    await mutate(api, namespace, mutation)


def _named(api_version: str, kind: str, name: str) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}
