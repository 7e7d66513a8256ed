"""A real Prometheus scrapes the controller, and is asked all that the dashboards and alerts ask."""

import asyncio
import contextlib
import math
import re
import shutil

import aiohttp
import pytest
import yaml

from tests.cluster.workflows import eventually, shell
from tests.harness import tools
from tests.harness.api import ARGO, path
from tests.harness.processes import Process, free_port
from tests.metrics.reading import ALERTS, dashboards, panel_queries, rules

WINDOW = "2m"
EVENTFUL = """
entrypoint: main
synchronization: {mutexes: [{name: door}]}
metrics:
  prometheus:
  - {name: age, help: h, gauge: {realtime: true, value: "{{workflow.duration}}"}}
  - {name: ends, help: h, labels: [{key: phase, value: "{{workflow.status}}"}], counter: {value: "1"}}
hooks: {h: {template: fine, expression: "true"}}
templates:
- name: main
  steps:
  - - {name: retried, template: failing}
    - {name: skipped, template: fine, when: "1 == 2"}
    - {name: refused, template: homeless}
    - {name: doomed, template: slow}
"""
CLASHING = """
entrypoint: main
synchronization: {mutexes: [{name: door}]}
metrics: {prometheus: [{name: age, help: h, counter: {value: "1"}}]}
templates: [{name: main, suspend: {duration: "0"}}]
"""
TEMPLATES = [
    shell("true", name="fine"),
    shell("false", name="failing", retryStrategy={"limit": 1}),
    shell("true", name="homeless", hostAliases=[{"ip": "no address"}]),
    shell("sleep 600", name="slow"),
]


@pytest.fixture(scope="module", autouse=True)
def debians_prometheus():
    with tools.installing():
        if not shutil.which("promtool"):
            tools.run("apt-get", "update", "-qq")
            install = ("apt-get", "install", "-y", "-qq", "--no-install-recommends", "prometheus")
            tools.run("env", "DEBIAN_FRONTEND=noninteractive", *install)


def test_the_alerts_fire_when_they_should():
    assert "SUCCESS" in tools.run("promtool", "test", "rules", ALERTS.with_name("alerts.test.yaml"))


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


@pytest.fixture
async def prometheus(tmp_path, controller):
    job = {"job_name": "tiphys", "scheme": "https", "tls_config": {"insecure_skip_verify": True}}
    job |= {"scrape_interval": "500ms", "static_configs": [{"targets": [f"127.0.0.1:{controller.metrics_port}"]}]}
    (config := tmp_path / "prometheus.yaml").write_text(yaml.safe_dump({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    flags = [f"--config.file={config}", f"--storage.tsdb.path={tmp_path}/tsdb", f"--web.listen-address={address}"]
    with (tmp_path / "prometheus.log").open("w") as output, contextlib.ExitStack() as cleanup:
        cleanup.callback(Process(["prometheus", *flags], output).kill)
        async with aiohttp.ClientSession(f"http://{address}") as session:
            yield Prometheus(session)


async def test_every_query_of_the_dashboards_and_alerts_returns_series(prometheus, controller, space):
    await prometheus.shows("argo_workflows_is_leader == 1")
    spec = yaml.safe_load(EVENTFUL)
    await space.submit({"entrypoint": "main", "templates": [{"name": "main", "suspend": {}}]}, "gate")
    await prometheus.shows('argo_workflows_total_count{phase="Failed"} == 0')
    await space.submit(spec | {"templates": spec["templates"] + TEMPLATES})
    doomed = await space.node("doomed", "Running")
    await space.submit(yaml.safe_load(CLASHING), "next")
    await asyncio.gather(*map(prometheus.shows, ("argo_workflows_age > 0", "argo_workflows_locks_pending == 1")))

    unanswered = [query for _, query in panel_queries() if not await prometheus.ask(query)]
    await space.delete("Pod", f"w-slow{doomed['id'].removeprefix('w')}", gracePeriodSeconds=0)
    assert [(await space.outcome(name))["phase"] for name in ("w", "next")] == ["Failed", "Succeeded"]
    await prometheus.agrees_with(space.api)
    assert await prometheus.ask('tiphys_declared_metrics_dropped_total{why="conflict"}') == [1]
    assert await prometheus.ask('argo_workflows_ends{phase="Failed"}') == [1]
    assert await prometheus.ask('tiphys_pods_missing_total{cause="deleted"}') == [1]
    for query in unanswered:
        # No watch has had trouble, and a bar chart leaves out what is zero.
        assert await prometheus.ask(query.removesuffix(" > 0") if "tiphys_watch_" in query else query), query
    for variable in (each for board in dashboards() for each in board["templating"]["list"] if each["type"] == "query"):
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert await prometheus.ask(f"count by ({label}) ({selector}) unless count({selector})"), selector

    for rule in rules():  # With `bool`, an alert that does not hold gives a 0 for each series that it has judged.
        verdicts = await prometheus.ask(re.sub(r"([<>]) ([\d.]+)$", r"\1 bool \2", rule["expr"]))
        assert verdicts and not (rule["labels"]["severity"] == "critical" and any(verdicts)), rule["alert"]
    await space.delete("Workflow", "w")
    await prometheus.agrees_with(space.api)
    controller.kill()
    await prometheus.shows(next(rule["expr"] for rule in rules() if rule["alert"] == "TiphysDown"))
