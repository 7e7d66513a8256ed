"""The command as users start it, against a server that is a process of its own."""

import asyncio
import json
import os
import sys

from tests.client.test_tokens import V1, write_kubeconfig
from tests.harness.processes import free_port
from tests.server.tenants import cluster_of_tenants, fill
from tests.server.test_commands import make_certificate, started


async def test_the_kubectl_plugin_explains_a_run_over_tls_with_an_exec_plugins_token(tmp_path):
    make_certificate(tmp_path)
    await fill(log := tmp_path / "log.db")
    credential = {"apiVersion": V1, "kind": "ExecCredential", "status": {"token": "token-of-apple"}}
    user = {"exec": {"apiVersion": V1, "command": "echo", "args": [json.dumps(credential)]}}
    port = free_port()
    settings = {"KUBECONFIG": write_kubeconfig(tmp_path / "mine", user), "TIPHYS_SERVER": f"127.0.0.1:{port}"}

    async def kubectl_tiphys(*arguments, **more):
        script = "from tiphys.controller.cli.kubectl_plugin import main; main()"
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
        environment = os.environ | settings | more
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-c", script, *arguments, env=environment, **pipes
        )
        return (await process.communicate())[0].decode()

    files = "--tls-cert-file", tmp_path / "tls.crt", "--tls-key-file", tmp_path / "tls.key"
    async with (
        cluster_of_tenants().running(tmp_path / "kubeconfig"),
        started("serve", "--log", log, "--port", str(port), *files, KUBECONFIG=str(tmp_path / "kubeconfig")),
    ):
        assert "is not trusted, so no token was sent" in await kubectl_tiphys("explain", "nightly")
        for variable in "TIPHYS_CERTIFICATE_AUTHORITY", "SSL_CERT_FILE":  # The second stands for the system's roots.
            assert "output-of-apple" in await kubectl_tiphys("explain", "nightly", **{variable: str(files[1])})
    assert (await kubectl_tiphys("explain")).startswith("Usage: kubectl tiphys explain ")
