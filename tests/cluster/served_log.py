"""An installed `tiphys serve`, reached as its guide says: through `kubectl port-forward`, with its authority's file."""

import asyncio
import base64
import contextlib
import json
import os
import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from tests.cluster.workflows import eventually
from tests.harness.processes import TIPHYS, Process, free_port
from tests.harness.tools import TOOLS


@dataclass
class ServedLog:
    url: str
    authority: Path
    forwarding: Process

    async def status_of(self, path, token=""):
        """None if there is no answer."""
        if self.forwarding.poll() is not None:  # kubectl exits when the pod refuses a connection.
            self.forwarding.restart()
        trust = ssl.create_default_context(cafile=self.authority)
        trust.verify_flags |= ssl.VERIFY_X509_STRICT  # The default from Python 3.13 on.
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            async with aiohttp.ClientSession() as http, http.get(self.url + path, ssl=trust, headers=headers) as reply:
                return reply.status
        except aiohttp.ClientSSLError:
            raise
        except aiohttp.ClientConnectionError:
            return None

    async def answers(self, path, status, token=""):
        async def does():
            return await self.status_of(path, token) == status

        await eventually(does)

    async def tiphys(self, token, *arguments):
        """With no kubeconfig, or the administrator's might be used."""
        flags = ["--server", self.url, "--token", token, "--certificate-authority", self.authority]
        options = {"env": os.environ | {"KUBECONFIG": os.devnull}, "capture_output": True, "text": True}
        return await asyncio.to_thread(subprocess.run, [TIPHYS, *arguments, *flags], **options)


def authority_of(cluster, namespace):
    secret = json.loads(cluster.kubectl("get", "--namespace", namespace, "secret/tiphys-server-tls", "-o", "json"))
    return base64.b64decode(secret["data"]["ca.crt"])


@contextlib.asynccontextmanager
async def served_log(cluster, namespace, folder):
    (authority := folder / "tiphys-ca.crt").write_bytes(authority_of(cluster, namespace))
    port = free_port()
    kubectl = [
        TOOLS / "bin/kubectl",
        "--kubeconfig",
        cluster.kubeconfig,
        "--cache-dir",
        cluster.state / "kubectl-cache",
    ]
    command = [*kubectl, "--namespace", namespace, "port-forward", "service/tiphys-server", f"{port}:8443"]
    with (folder / "port-forward.log").open("w") as output, contextlib.ExitStack() as cleanup:
        server = ServedLog(f"https://localhost:{port}", authority, Process(command, output))
        cleanup.callback(server.forwarding.kill)
        await server.answers("/healthz", 200)
        yield server
