"""A real Prometheus scrapes the controller, and is asked all that the dashboards and alerts ask."""

import asyncio
import re

import pytest
import yaml

from tests.cluster.prometheus import install, scraping
from tests.cluster.workflows import shell
from tests.harness import tools
from tests.service.metrics.reading import ALERTS, dashboards, panel_queries, rules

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


def test_the_alerts_fire_when_they_should():
    install()
    assert "SUCCESS" in tools.run("promtool", "test", "rules", ALERTS.with_name("alerts.test.yaml"))


@pytest.fixture
async def prometheus(tmp_path, controller):
    async with scraping(tmp_path, controller) as prometheus:
        yield prometheus


async def test_every_query_of_the_dashboards_and_alerts_returns_series(prometheus, controller, space):
    await prometheus.shows("argo_workflows_is_leader == 1")
    spec = yaml.safe_load(EVENTFUL)
    await space.submit({"entrypoint": "main", "templates": [{"name": "main", "suspend": {}}]}, "gate")
    await prometheus.shows('argo_workflows_total_count{phase="Failed"} == 0')
    await space.submit(spec | {"templates": spec["templates"] + TEMPLATES})
    doomed = await space.node("doomed", "Running")
    await space.submit(yaml.safe_load(CLASHING), "next")
    await asyncio.gather(*map(prometheus.shows, ("argo_workflows_age > 0", "argo_workflows_locks_pending == 1")))

    queries = panel_queries("tiphys-outcomes", "tiphys-health")  # test_replicas.py asks the rest.
    unanswered = [query for _, query in queries if not await prometheus.ask(query)]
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

    # There are no shards here, and no namespace has been over its share of the log.
    for rule in (rule for rule in rules() if not re.search("shards|share_refusals", rule["expr"])):
        # With `bool`, an alert that does not hold gives a 0 for each series that it has judged.
        verdicts = await prometheus.ask(re.sub(r"([<>]) ([\d.]+)$", r"\1 bool \2", rule["expr"]))
        assert verdicts and not (rule["labels"]["severity"] == "critical" and any(verdicts)), rule["alert"]
    await space.delete("Workflow", "w")
    await prometheus.agrees_with(space.api)
    controller.kill()
    await prometheus.shows(next(rule["expr"] for rule in rules() if rule["alert"] == "TiphysDown"))
