import contextlib
import socket

import aiohttp
import anyio
import msgspec
import pytest
import yaml

from tests.harness.processes import free_port
from tests.service.metrics.reading import samples
from tests.service.rig import PATIENCE, until
from tiphys.controller.kube.config.metrics import MetricsConfig
from tiphys.controller.manager import metrics_server
from tiphys.controller.manager.metrics_server import MetricsServer
from tiphys.controller.service.metrics import kubernetes


def config(text):
    return msgspec.convert(yaml.safe_load(text), MetricsConfig)


@contextlib.asynccontextmanager
async def serving(metrics_listener, text, port=None):
    server = MetricsServer(metrics_listener, port)
    server.configure(config(text))
    with anyio.fail_after(PATIENCE):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(server.run)
            yield server
            tasks.cancel_scope.cancel()


async def get(url):
    """None if nothing listens."""
    with contextlib.suppress(aiohttp.ClientError):
        async with aiohttp.ClientSession() as session, session.get(url, ssl=False) as reply:
            return await reply.text() if reply.ok else reply.status


async def once_up(url):
    while (answer := await get(url)) is None:
        await anyio.sleep(0.01)
    return answer


async def test_it_is_secure_by_default_and_follows_the_configuration(metrics_listener):
    first, second = free_port(), free_port()
    async with serving(metrics_listener, f"port: {first}") as server:
        assert "tiphys_log_size_bytes" in await once_up(f"https://127.0.0.1:{first}/metrics")
        assert not list(metrics_listener.log.file.path.parent.iterdir()), "the key is left on the disk"
        server.configure(config(f"{{port: {second}, secure: false, path: /m}}"))
        assert "tiphys_log_size_bytes" in await once_up(f"http://127.0.0.1:{second}/m")
        assert await get(f"http://127.0.0.1:{second}/metrics") == 404
        assert await get(f"https://127.0.0.1:{first}/metrics") is None
        server.configure(config(f"{{port: {second}, enabled: false}}"))
        while await get(f"http://127.0.0.1:{second}/metrics"):
            await anyio.sleep(0.01)


async def test_a_taken_port_is_one_warning_until_it_is_free(metrics_listener, caplog, monkeypatch):
    monkeypatch.setattr(metrics_server, "RETRY_SECONDS", 0.001)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        async with serving(metrics_listener, f"{{port: {free_port()}, secure: false}}", port):
            await until(lambda: caplog.text)
            await anyio.sleep(0.05)
            taken.close()
            found = samples(await once_up(f"http://127.0.0.1:{port}/metrics"))
    assert str(port) in caplog.text
    assert found["argo_workflows_log_messages{level=warning}"] == 1


async def test_modifiers_drop_metrics_merge_labels_and_choose_buckets(metrics_listener):
    text = """
    secure: false
    modifiers:
      pod_missing: {disabled: true}
      tiphys_log_size_bytes: {disabled: true}
      k8s_request_duration: {disabledAttributes: [kind, verb], histogramBuckets: [3, 1]}
    """
    async with serving(metrics_listener, text, port := free_port()):
        kubernetes.request_done("GET", "/api/v1/pods", 200, 0.5)
        kubernetes.request_done("POST", "/api/v1/events", 200, 2)
        answer = await once_up(f"http://127.0.0.1:{port}/metrics")
    assert "argo_workflows_pod_missing" not in answer and "tiphys_log_size_bytes" not in answer
    assert samples(answer, "argo_workflows_k8s_request_duration_bucket") == {
        f"{{le={bound},status_code=200}}": count for bound, count in (("1", 1), ("3", 2), ("+Inf", 2))
    }


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("metricsTTL: soon", "metricsTTL"),
        ("metricsTTL: -1m", "metricsTTL"),
        ("port: 70000", "port"),
        ("path: m", "path"),
    ],
)
def test_a_bad_setting_is_refused_by_name(text, named):
    with pytest.raises(msgspec.ValidationError, match=named):
        config(text)


def test_a_ttl_may_be_in_days():
    assert config("metricsTTL: 2d").ttl == 2 * 86_400_000
