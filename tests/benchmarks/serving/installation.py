"""A private cluster with no node, a controller and a server on one log, and accounts that may read it."""

import asyncio
import contextlib
import json
import os
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from tests.benchmarks.throughput import meters
from tests.harness import tools
from tests.harness.api import RBAC, Api, path
from tests.harness.cluster import Cluster
from tests.harness.processes import TIPHYS, Controller, Process, free_port
from tests.harness.provision import install_crds

START_SECONDS = 600
LONG_AGO = "2020-01-01T00:00:00Z"
RULES = [
    {"apiGroups": ["argoproj.io"], "resources": ["workflows"], "verbs": ["get", "list"]},
    {"apiGroups": [""], "resources": ["pods/log"], "verbs": ["get"]},
]


@dataclass
class Installation:
    api: Api
    controller: Controller
    server: Process
    url: str

    async def new_token(self, name: str, namespace: str, everywhere: bool = False) -> str:
        """Of a new account that may read the runs of its namespace, or else of all."""
        await self.api.ensure({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}, namespace)
        binding = {
            "apiVersion": f"{RBAC}/v1",
            "kind": "ClusterRoleBinding" if everywhere else "RoleBinding",
            "metadata": {"name": name},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "reader"},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        }
        await self.api.ensure(binding, namespace)
        granted = await self.api.call("POST", path("v1", "ServiceAccount", namespace, name) + "/token", {"spec": {}})
        return granted["status"]["token"]

    def server_cpu_seconds(self) -> float:
        """With its worker processes, those that have ended too."""
        pid = self.server.pid
        ended = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[13:15]
        return sum(map(meters.cpu_seconds, self._server_pids())) + sum(map(int, ended)) / os.sysconf("SC_CLK_TCK")

    def server_peak_mib(self) -> float:
        return sum(map(meters.peak_mib, self._server_pids()))

    def _server_pids(self) -> list[int]:
        tasks = Path(f"/proc/{self.server.pid}/task").glob("*/children")
        return [self.server.pid, *(int(pid) for file in tasks for pid in file.read_text().split())]


def _add_old_namespace(cluster: Cluster, name: str) -> None:
    """Tenants see no run that is older than their namespace, and the API server would date it today."""
    labels = {"kubernetes.io/metadata.name": name}
    metadata = {"name": name, "uid": f"uid-of-{name}", "creationTimestamp": LONG_AGO, "labels": labels}
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata, "status": {"phase": "Active"}}
    etcdctl = cluster.inside("ETCDCTL_API=3", tools.TOOLS / "bin/etcdctl")
    tools.run(*etcdctl, "put", f"/registry/namespaces/{name}", json.dumps(namespace))


async def _until_it_answers(process: Process, url: str, output: Path) -> None:
    async with aiohttp.ClientSession() as http, asyncio.timeout(START_SECONDS):
        while process.poll() is None:
            with contextlib.suppress(aiohttp.ClientConnectionError):
                async with http.get(url, ssl=False) as reply:
                    if reply.ok:
                        return
            await asyncio.sleep(0.2)
    sys.exit(output.read_text()[-2000:])


@contextlib.asynccontextmanager
async def installed(folder: Path, log: Path, namespaces: list[str]) -> AsyncIterator[Installation]:
    async with contextlib.AsyncExitStack() as stack:
        stack.callback((cluster := Cluster(folder / "cluster")).down)
        cluster.up(node=False)
        install_crds(cluster)
        for name in namespaces:
            _add_old_namespace(cluster, name)
        api = await stack.enter_async_context(Api(cluster.kubeconfig))
        role = {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRole", "metadata": {"name": "reader"}, "rules": RULES}
        await api.ensure(role)

        controller = stack.enter_context(contextlib.closing(Controller(cluster, folder, str(log))))
        controller.start()
        await _until_it_answers(
            controller.process, f"http://127.0.0.1:{controller.health_port}/readyz", controller.stderr
        )

        port, output = free_port(), folder / "server.stderr"
        command = [TIPHYS, "serve", "--log", log, "--port", str(port)]
        environment = os.environ | controller.environment
        stack.callback((server := Process(command, stack.enter_context(output.open("w")), environment)).kill)
        await _until_it_answers(server, f"https://127.0.0.1:{port}/healthz", output)
        yield Installation(api, controller, server, f"https://127.0.0.1:{port}")
