"""Submitting workflows to the test cluster, and waiting for what becomes of them."""

import asyncio

import yaml

from tests.harness.api import ARGO, ApiError, path

# Only ends a test that would otherwise hang.
PATIENCE = 120


async def eventually(probe):
    """The first true value that `probe` gives."""
    async with asyncio.timeout(PATIENCE):
        while not (found := await probe()):
            await asyncio.sleep(0.2)
    return found


def shell(script, **more):
    return {"container": {"image": "busybox", "command": ["sh", "-c", script]}} | more


def alone(template, **spec):
    return {"entrypoint": "main", "templates": [{"name": "main"} | template]} | spec


def in_turn(*templates, **spec):
    """Steps s0, s1… run one after another, whatever becomes of each."""
    steps = [[{"name": f"s{i}", "template": f"t{i}", "continueOn": {"failed": True}}] for i in range(len(templates))]
    spec = alone({"steps": steps}, **spec)
    spec["templates"] += [{"name": f"t{i}"} | template for i, template in enumerate(templates)]
    return spec


def resource(action, manifest="", *flags, outputs=None, template=None, **fields):
    text = manifest if isinstance(manifest, str) else yaml.safe_dump(manifest)
    parameters = [{"name": name, "valueFrom": source} for name, source in (outputs or {}).items()]
    body = {"action": action, "manifest": text, "flags": list(flags)} | fields
    return {"resource": body, "outputs": {"parameters": parameters}} | (template or {})


def values(node):
    return {each["name"]: each["value"] for each in node["outputs"]["parameters"]}


class Space:
    """One namespace."""

    def __init__(self, api, name):
        self.api, self.name = api, name

    def url(self, kind, name=None, version="v1"):
        return path(ARGO if "Workflow" in kind else version, kind, self.name, name)

    async def create(self, kind, name, version="v1", metadata=None, **fields):
        body = {"apiVersion": ARGO if "Workflow" in kind else version, "kind": kind, **fields}
        return await self.api.call(
            "POST", self.url(kind, None, version), body | {"metadata": {"name": name} | (metadata or {})}
        )

    async def get(self, kind, name, version="v1"):
        try:
            return await self.api.call("GET", self.url(kind, name, version))
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def patch(self, kind, name, changes, version="v1"):
        await self.api.raw("PATCH", self.url(kind, name, version), changes)

    async def delete(self, kind, name, **options):
        await self.api.raw("DELETE", self.url(kind, name), options)

    async def submit(self, spec, name="w", **metadata):
        return await self.create("Workflow", name, metadata=metadata, spec=spec)

    async def status(self, name="w"):
        return (await self.get("Workflow", name)).get("status", {})

    async def outcome(self, name="w"):
        async def finished():
            return (status := await self.status(name)).get("finishedAt") and status

        return await eventually(finished)

    async def run(self, spec, name="w"):
        await self.submit(spec, name)
        return await self.outcome(name)

    async def node(self, display_name, phase=None, message="", workflow="w"):
        async def found():
            nodes = (await self.status(workflow)).get("nodes", {}).values()
            fitting = (n for n in nodes if phase in (None, n["phase"]) and message in n.get("message", ""))
            return next((node for node in fitting if node["displayName"] == display_name), None)

        return await eventually(found)

    async def pods(self):
        return await self.api.items(self.url("Pod"))

    async def pod(self, name, holds=lambda pod: True):
        async def found():
            return (pod := await self.get("Pod", name)) and holds(pod) and pod

        return await eventually(found)

    async def without(self, kind, name):
        async def gone():
            return await self.get(kind, name) is None

        return await eventually(gone)

    async def account(self, name, *rules):
        """A service account with just these (resource, verbs) rights, in the core group."""
        rbac = "rbac.authorization.k8s.io"
        await self.create("ServiceAccount", name)
        granted = [{"apiGroups": [""], "resources": [what], "verbs": verbs.split()} for what, verbs in rules]
        await self.create("Role", name, f"{rbac}/v1", rules=granted)
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": self.name}]
        role = {"apiGroup": rbac, "kind": "Role", "name": name}
        await self.create("RoleBinding", name, f"{rbac}/v1", roleRef=role, subjects=subjects)


def by_name(status):
    return {node["displayName"]: node for node in status["nodes"].values()}


def is_running(pod):
    return pod["status"]["phase"] == "Running"


def is_released(pod):
    return (
        pod["metadata"]["labels"]["workflows.argoproj.io/completed"] == "true" and "finalizers" not in pod["metadata"]
    )
