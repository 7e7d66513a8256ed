"""Reading what a scrape would, and the files of grafana/."""

import json
import re
from pathlib import Path

import yaml

from tests.engine.simulator import simulate
from tiphys.controller.service.listener import Commit
from tiphys.controller.service.metrics.exposition import exposition

ROOT = Path(__file__).parents[3]
ALERTS = ROOT / "grafana/alerts.yaml"


def samples(text: str, prefix: str = "") -> dict[str, float]:
    """Those that begin with `prefix`, by the rest of their names and labels, without quotes."""
    pairs = [line.replace('"', "").rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
    assert len(dict(pairs)) == len(pairs), "a series is there twice"
    return {key.removeprefix(prefix): float(value) for key, value in pairs if key.startswith(prefix)}


def scrape(metrics_listener, prefix=""):
    return samples(exposition(metrics_listener.read()).decode(), prefix)


def nonzero(metrics_listener, prefix):
    return {key: value for key, value in scrape(metrics_listener, prefix).items() if value}


def commit_run(metrics_listener, spec, world=None, **admission):
    run = simulate(spec, world, **admission)
    metrics_listener.committed(Commit(run.state, run.log, 0.002, 0.001, 0.004))
    metrics_listener.closed(run.state)
    return run


def dashboards():
    return [json.loads(file.read_text()) for file in sorted(ROOT.glob("grafana/dashboards/*.json"))]


def panel_queries(*uids):
    panels = (panel for board in dashboards() if not uids or board["uid"] in uids for panel in board["panels"])
    return [(panel["title"], target["expr"]) for panel in panels for target in panel.get("targets", ())]


def rules():
    return [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]


def metrics_in(text):
    return {re.sub("_(bucket|sum)$", "", name) for name in re.findall(r"\b(?:tiphys|argo_workflows)_\w+", text)}
