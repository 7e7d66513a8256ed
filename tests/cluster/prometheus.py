"""A real Prometheus, from Debian's package, that scrapes some controllers."""

import contextlib
import math
import re
import shutil

import aiohttp
import yaml

from tests.cluster.workflows import eventually
from tests.harness import tools
from tests.harness.api import ARGO, path
from tests.harness.processes import Process, free_port

WINDOW = "2m"


def install():
    with tools.installing():
        if not shutil.which("promtool"):
            tools.run("apt-get", "update", "-qq")
            install = ("apt-get", "install", "-y", "-qq", "--no-install-recommends", "prometheus")
            tools.run("env", "DEBIAN_FRONTEND=noninteractive", *install)


class Prometheus:
    def __init__(self, session):
        self._session = session

    async def ask(self, query):
        """The values that are numbers."""
        query = re.sub(r"\$__\w+", WINDOW, query).replace("$job", "tiphys").replace("$namespace", ".*")
        try:
            async with self._session.get("/api/v1/query", params={"query": query}) as reply:
                assert reply.status in (200, 503), f"{query}: {await reply.text()}"
                found = (await reply.json())["data"]["result"] if reply.ok else []
        except aiohttp.ClientConnectorError:  # It is still starting.
            return []
        return [value for series in found if not math.isnan(value := float(series["value"][1]))]

    async def shows(self, query):
        return await eventually(lambda: self.ask(query))

    async def agrees_with(self, api):
        phases = [each.get("status", {}).get("phase") for each in await api.items(path(ARGO, "Workflow"))]
        for phase in ("Succeeded", "Failed"):
            await self.shows(f'argo_workflows_gauge{{phase="{phase}"}} == {phases.count(phase)}')


@contextlib.asynccontextmanager
async def scraping(folder, *controllers):
    install()
    job = {"job_name": "tiphys", "scheme": "https", "tls_config": {"insecure_skip_verify": True}}
    targets = [f"127.0.0.1:{controller.metrics_port}" for controller in controllers]
    job |= {"scrape_interval": "500ms", "static_configs": [{"targets": targets}]}
    (config := folder / "prometheus.yaml").write_text(yaml.safe_dump({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    flags = [f"--config.file={config}", f"--storage.tsdb.path={folder}/tsdb", f"--web.listen-address={address}"]
    with (folder / "prometheus.log").open("w") as output, contextlib.ExitStack() as cleanup:
        cleanup.callback(Process(["prometheus", *flags], output).kill)
        async with aiohttp.ClientSession(f"http://{address}") as session:
            yield Prometheus(session)
