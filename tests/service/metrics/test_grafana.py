"""What can be checked without Prometheus. tests/cluster/operation/test_metrics.py runs the queries."""

import json
import re

import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

from grafana import building, links
from tests.service.metrics.reading import ALERTS, ROOT, dashboards, metrics_in, panel_queries, rules
from tiphys.controller.service.metrics import argo
from tiphys.controller.service.metrics import tiphys as tiphys_metrics
from tiphys.controller.service.metrics.instruments import INSTRUMENTS

DOCS = ROOT / "docs/reference/metrics.md"


def test_the_dashboards_are_what_the_sdk_builds_and_reads_back():
    assert {file: file.read_text() for file in building.FOLDER.iterdir()} == building.dashboards()
    register_default_plugins()
    for board in dashboards():
        assert json.loads(JSONEncoder().encode(Dashboard.from_json(board))) == board


def test_every_panel_uses_the_data_source_variable_and_the_rows_are_full():
    for board in dashboards():
        panels = [panel for panel in board["panels"] if panel["type"] != "row"]
        assert {panel["datasource"]["uid"] for panel in panels} == {"${datasource}"}
        assert board["templating"]["list"][0]["name"] == "datasource"
        places = [panel["gridPos"] for panel in panels]
        assert {sum(each["w"] for each in places if each["y"] == place["y"]) for place in places} == {24}


def test_queries_name_only_metrics_that_exist():
    queries = [*(query for _, query in panel_queries()), *(rule["expr"] for rule in rules())]
    assert metrics_in(" ".join(queries)) <= set(INSTRUMENTS)


def test_every_metric_is_documented():
    text = DOCS.read_text()
    assert tiphys_metrics.log_size.name in INSTRUMENTS
    assert [name for name in INSTRUMENTS if f"| `{name.removeprefix(argo.PREFIX)}` |" not in text] == []


def test_every_alert_has_a_runbook_entry_and_a_test_in_which_it_fires():
    cases = yaml.safe_load(ALERTS.with_name("alerts.test.yaml").read_text())["tests"]
    fired = {check["alertname"] for case in cases for check in case["alert_rule_test"] if check.get("exp_alerts")}
    assert fired == {rule["alert"] for rule in rules()}
    for rule in rules():
        assert rule["annotations"]["runbook"] == f"docs/how-to/monitor.md#{rule['alert'].lower()}"
        assert f"\n### {rule['alert']}\n" in (ROOT / "docs/how-to/monitor.md").read_text()


def test_the_operators_rules_are_the_rule_file():
    objects = yaml.safe_load_all((ROOT / "deploy/monitoring/manifests.yaml").read_text())
    assert [each["spec"] for each in objects if each["kind"] == "PrometheusRule"] == [
        yaml.safe_load(ALERTS.read_text())
    ]


def test_every_alert_and_dashboard_links_to_the_app_at_one_address():
    assert all(rule["annotations"]["runs_url"].startswith(f"{links.DEFAULT_URL}/") for rule in rules())
    for board in dashboards():
        (address,) = (each for each in board["templating"]["list"] if each["name"] == "tiphys_url")
        assert (address["type"], address["query"]) == ("constant", links.DEFAULT_URL)
        urls = [link["url"] for link in board["links"] if link["type"] == "link"]
        assert [url.partition("?")[0] for url in urls] == ["${tiphys_url:raw}/", "${tiphys_url:raw}/causes"]


def test_a_panels_links_use_only_labels_that_its_query_keeps():
    used = [
        (label, panel["targets"][0]["expr"])
        for board in dashboards()
        for panel in board["panels"]
        for link in panel.get("fieldConfig", {}).get("defaults", {}).get("links", ())
        for label in re.findall(r"__field\.labels\.(\w+)", link["url"])
    ]
    assert used and all(query.startswith(f"sum by ({label})") for label, query in used)
