"""A minimal Kubernetes client, independent of the controller's so that it can check on it."""

import asyncio
import json
import os
import ssl
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, Self

import aiohttp
import yaml

Object = dict[str, Any]

ARGO = "argoproj.io/v1alpha1"
RBAC = "rbac.authorization.k8s.io"
CLUSTER_SCOPED = {
    "ClusterRole",
    "ClusterRoleBinding",
    "ClusterWorkflowTemplate",
    "CustomResourceDefinition",
    "Namespace",
    "Node",
    "PersistentVolume",
}


class ApiError(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(f"{status}: {text[:300]}")
        self.status = status


def path(api_version: str, kind: str, namespace: str | None = None, name: str | None = None) -> str:
    root = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
    scope = f"/namespaces/{namespace}" if namespace and kind not in CLUSTER_SCOPED else ""
    return f"{root}{scope}/{kind.lower()}s" + (f"/{name}" if name else "")


def documents(file: Path) -> list[Object]:
    """The objects in a YAML file, with dates turned back into the strings that the API expects."""
    return [json.loads(json.dumps(doc, default=str)) for doc in yaml.safe_load_all(file.read_text()) if doc]


class Api:
    """Acts as the administrator, so it refuses any kubeconfig but a test cluster's."""

    def __init__(self, kubeconfig: Path | None = None) -> None:
        self.kubeconfig = kubeconfig or Path(os.environ.get("KUBECONFIG", ""))
        if not (self.kubeconfig.parent / "tokens.csv").exists():
            raise SystemExit("KUBECONFIG must be the one that `make dev-cluster` prints")

    async def __aenter__(self) -> Self:
        config = json.loads(self.kubeconfig.read_text())
        cluster = config["clusters"][0]["cluster"]
        self._http = aiohttp.ClientSession(
            cluster["server"],
            connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=cluster["certificate-authority"])),
            headers={"Authorization": "Bearer " + config["users"][0]["user"]["token"]},
            timeout=aiohttp.ClientTimeout(total=None),
            read_bufsize=1 << 22,  # A watch event is one line, and may hold a whole Workflow.
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    async def raw(self, method: str, url: str, body: object = None) -> bytes:
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        async with self._http.request(method, url, json=body, headers=headers) as reply:
            data = await reply.read()
            if reply.status >= 300:
                raise ApiError(reply.status, data.decode())
            return data

    async def call(self, method: str, url: str, body: object = None) -> Object:
        return json.loads(await self.raw(method, url, body))

    async def items(self, url: str) -> list[Object]:
        return (await self.call("GET", url))["items"]

    async def ensure(self, obj: Object, namespace: str | None = None) -> None:
        """Create an object, unless it is there already."""
        obj = {**obj, "metadata": {key: value for key, value in obj["metadata"].items() if key != "namespace"}}
        try:
            await self.raw("POST", path(obj["apiVersion"], obj["kind"], namespace), obj)
        except ApiError as error:
            if error.status != 409:
                raise

    async def watch(self, url: str) -> AsyncIterator[Object]:
        """Yield events until cancelled. A watch that the server closes resumes where it was."""
        version = ""
        while True:
            async with self._http.get(url, params={"watch": "1", "resourceVersion": version}) as reply:
                if reply.status == 429:  # A new CRD's cache is still starting.
                    await asyncio.sleep(0.2)
                    continue
                async for line in reply.content:
                    event = json.loads(line)
                    if event.get("type") in (None, "ERROR"):
                        raise ApiError(reply.status, line.decode())
                    version = event["object"]["metadata"]["resourceVersion"]
                    yield event

    async def new_namespace(self, prefix: str) -> str:
        """A namespace whose default service account may do anything inside it."""
        made = await self.call("POST", path("v1", "Namespace"), {"metadata": {"generateName": prefix}})
        name = made["metadata"]["name"]
        binding = {
            "apiVersion": f"{RBAC}/v1",
            "kind": "RoleBinding",
            "metadata": {"name": "default"},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": name}],
        }
        await self.ensure({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}, name)
        await self.ensure(binding, name)
        return name
