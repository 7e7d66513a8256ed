"""`tiphys serve` and `tiphys ui` as processes."""

import asyncio
import contextlib
import os
import signal
import socket
import ssl

import httpx
import pytest

from tests.harness.processes import TIPHYS, free_port
from tests.harness.tools import run
from tests.server.tenants import bearer, cluster_of_tenants, fill


@contextlib.asynccontextmanager
async def started(*arguments, **environment):
    """With its first line."""
    process = await asyncio.create_subprocess_exec(
        TIPHYS,
        *arguments,
        env=os.environ | environment,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        yield process, (await process.stdout.readline()).decode().strip()
    finally:
        if process.returncode is None:
            process.send_signal(signal.SIGTERM)
        await process.communicate()


def make_certificate(folder):
    files = "-keyout", folder / "tls.key", "-out", folder / "tls.crt"
    subject = "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"
    run("openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", *subject, *files)
    return ssl.create_default_context(cafile=folder / "tls.crt")


async def get(url, verify=True, **options):
    async with httpx.AsyncClient(verify=verify, trust_env=False, timeout=120) as client:
        return await client.get(url, **options)


async def test_serve_uses_tls_follows_its_certificate_waits_for_its_log_and_prints_no_token(tmp_path):
    trusted, port, log = make_certificate(tmp_path), free_port(), tmp_path / "log.db"
    files = "--tls-cert-file", tmp_path / "tls.crt", "--tls-key-file", tmp_path / "tls.key"
    url = f"https://127.0.0.1:{port}/api/v1/runs"
    async with (
        cluster_of_tenants().running(tmp_path / "kubeconfig"),
        started("serve", "--log", log, "--port", str(port), *files, KUBECONFIG=str(tmp_path / "kubeconfig")) as (
            server,
            _,
        ),
    ):
        early = await get(url, trusted, headers=bearer("apple"))
        assert (early.status_code, str(tmp_path) in early.text) == (503, False)
        await fill(log)
        renewed = make_certificate(tmp_path)
        answer = await get(url, renewed, headers=bearer("apple"), params={"token": "token-of-mistake"})
        assert len(answer.json()["runs"]) == 2
        assert answer.headers["Content-Security-Policy"].startswith("default-src 'none'")
        with pytest.raises(httpx.TransportError):
            await get(url.replace("https", "http"))
        server.send_signal(signal.SIGTERM)
        assert b"token-of" not in (await server.communicate())[0]


async def test_ui_answers_only_to_its_key_at_the_loopback_address(tmp_path):
    await fill(log := tmp_path / "log.db")
    async with started("ui", "--log", log, "--no-browser") as (_, link):
        address, key = link.split("/#key=")
        url, with_key = f"{address}/api/v1/runs", {"Authorization": f"Bearer {key}"}
        answer = await get(url, headers=with_key | {"Origin": "https://example.com"})
        assert len(answer.json()["runs"]) == 4
        assert "Access-Control-Allow-Origin" not in answer.headers
        assert (await get(url)).status_code == 401
        assert (await get(url, headers=with_key | {"Host": "example.com:80"})).status_code == 421
        with socket.create_server(("127.0.0.2", httpx.URL(address).port)):  # It has not taken every address.
            pass


async def test_ui_says_at_once_that_there_is_no_log(tmp_path):
    async with started("ui", "--log", tmp_path / "none.db", "--no-browser") as (process, line):
        assert (await process.wait(), "there is no log" in line) == (1, True)
