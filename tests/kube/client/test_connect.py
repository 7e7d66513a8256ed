"""Connecting: what is imported, and which proxy is used."""

import json
import subprocess
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tiphys.controller.kube.client.connect import connect


def test_the_generated_models_are_imported_only_for_someone_who_asks():
    script = """
import sys, tiphys.controller.kube.client.api
assert not [name for name in sys.modules if name.startswith("kubernetes_asyncio.client.models.")]
from kubernetes_asyncio import client, watch
assert client.V1Pod is client.models.V1Pod and client.CoreV1Api and watch.Watch
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(("host", "answerer"), [("api.invalid", b"proxyBasic Ym9iOnB3"), ("127.0.0.1", b"server")])
async def test_the_environments_proxy_is_used_unless_the_server_is_exempt(host, answerer, tmp_path, monkeypatch):
    def answering(text):
        async def answer(request):
            return web.Response(text=text + request.headers.get("Proxy-Authorization", ""))

        return RawTestServer(answer)

    async with answering("server") as server, answering("proxy") as proxy:
        settings = {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it"}}],
            "clusters": [{"name": "it", "cluster": {"server": f"http://{host}:{server.port}"}}],
            "users": [],
        }
        (kubeconfig := tmp_path / "kubeconfig").write_text(json.dumps(settings))
        monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
        monkeypatch.setenv("http_proxy", f"http://bob:pw@127.0.0.1:{proxy.port}")
        monkeypatch.setenv("no_proxy", "10.0.0.0/8")
        async with connect() as cluster:
            assert await cluster.api.get("/api/v1/things") == answerer
            assert "pw" not in (cluster.api._transport.proxy or "")
