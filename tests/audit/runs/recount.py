"""The figures of `tiphys stats`, counted plainly from the JSON of the events, with none of the product's code."""

import json
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable

ENDINGS = ("Succeeded", "Failed", "Error")


def run_in(events: Iterable[tuple[int, str, str]]) -> dict:
    """`events` are the time, the kind and the body of each in a stream that Tiphys ran."""
    run = {"finished": None, "attempts": []}
    for time, kind, text in events:
        body = json.loads(text)
        if kind in ("WorkflowAdmitted", "WorkflowRetried"):
            workflow, kept, nodes = body.get("workflow", body), body.get("precedents", {}), {}
            run |= {"pipeline": _pipeline(workflow), "started": None, "finished": None}
            definition = json.dumps([workflow["spec"]["templates"], workflow["spec"]["arguments"]], sort_keys=True)
        elif kind == "WorkflowStarted":
            run["started"] = time
        elif kind == "WorkflowFinished":
            run |= {"finished": time, "passed": body["phase"] == "Succeeded"}
        elif kind == "PodObserved":
            nodes[body["node"]]["usage"] = body["pod"].get("usage", {})
        elif kind in ("NodeStarted", "NodeChanged"):
            node = nodes.setdefault(body["node"], body | {"started": time, "usage": {}})
            if node["type"] == "Pod" and body["phase"] in ENDINGS and node["node"] not in kept:
                parent = nodes.get(node["place"].get("parent"))
                call = parent if parent and parent["type"] == "Retry" else node
                step = call["place"].get("step", "onExit")
                if (boundary := call["place"].get("boundary", workflow["name"])) != workflow["name"]:
                    step = f"{nodes[boundary]['template']}/{step}"
                inputs = hash((definition, step, json.dumps(node.get("inputs"))))
                attempt = step, call["node"], inputs, node["started"], time, body["phase"] == "Succeeded", node["usage"]
                run["attempts"].append(attempt)
    return run


def _pipeline(workflow: dict) -> tuple[str, str]:
    template = workflow.get("written", {}).get("workflowTemplateRef", {}).get("name")
    cron = workflow["labels"].get("workflows.argoproj.io/cron-workflow")
    return workflow["namespace"], template or cron or workflow["generate_name"]


def recount(runs: Iterable[dict], since: int, until: int) -> dict:
    """By namespace and pipeline, and by those and a step, with the keys of the command's JSON."""
    current, previous = defaultdict(list), defaultdict(list)
    for run in runs:
        if run["finished"] is not None and since - (until - since) <= run["finished"] <= until:
            (current if run["finished"] >= since else previous)[run["pipeline"]].append(run)
    figures = {}
    for pipeline, own in current.items():
        calls, calls_before = _calls(own), _calls(previous[pipeline])
        last_pass = Counter()
        for run in own:
            for _, _, inputs, _, _, passed, _ in run["attempts"]:
                last_pass[inputs] = max(last_pass[inputs], run["finished"] if passed else 0)
        flaky_runs = set()
        for step, of_step in calls.items():
            flaky = [run for run, attempts in of_step if _is_flaky(run, attempts, last_pass)]
            flaky_runs.update(map(id, flaky))
            figures[*pipeline, step] = _step_outcomes(of_step) | {
                "previous": _step_outcomes(calls_before[step]),
                "flaky": len(flaky),
                "lost": _lost(attempt for _, attempts in of_step for attempt in attempts),
            }
        figures[pipeline] = _run_outcomes(own) | {
            "previous": _run_outcomes(previous[pipeline]),
            "flaky": len(flaky_runs),
            "lost": _lost(attempt for run in own for attempt in run["attempts"]),
        }
    return figures


def _calls(runs: list[dict]) -> dict[str, list[tuple[dict, list]]]:
    by_step = defaultdict(list)
    for run in runs:
        by_call = defaultdict(list)
        for attempt in run["attempts"]:
            by_call[attempt[:2]].append(attempt)
        for (step, _), attempts in by_call.items():
            by_step[step].append((run, attempts))
    return by_step


def _is_flaky(run: dict, attempts: list, last_pass: dict) -> bool:
    if not (failed := [attempt for attempt in attempts if not attempt[5]]):
        return False
    _, _, inputs, _, ended, _, _ = failed[-1]
    within = any(other[5] and other[2] == inputs and other[3] >= ended for other in run["attempts"])
    return within or last_pass[inputs] > run["finished"]


def _run_outcomes(runs: list[dict]) -> dict:
    return _outcomes(len(runs), [run["finished"] - run["started"] for run in runs if run["passed"]])


def _step_outcomes(calls: list[tuple[dict, list]]) -> dict:
    return _outcomes(len(calls), [each[-1][4] - each[-1][3] for _, each in calls if each[-1][5]])


def _outcomes(count: int, passed: list[int]) -> dict:
    return {
        "runs": count,
        "failed": count - len(passed),
        "failureRate": (count - len(passed)) / count if count else None,
        "medianSeconds": statistics.median(passed) / 1000 if passed else None,
        "p95Seconds": sorted(passed)[math.ceil(len(passed) * 95 / 100) - 1] / 1000 if passed else None,
    }


def _lost(attempts: Iterable[tuple]) -> dict:
    failed = [attempt for attempt in attempts if not attempt[5]]
    usage = Counter()
    for attempt in failed:
        usage.update(attempt[6])
    seconds = sum(attempt[4] - attempt[3] for attempt in failed) / 1000
    return {"attempts": len(failed), "seconds": seconds, "resourcesDuration": dict(usage)}


def figures_in(answer: dict) -> dict:
    """The JSON of `tiphys stats`, in the form that `recount` gives."""
    keys = "runs", "failed", "failureRate", "medianSeconds", "p95Seconds", "previous", "flaky", "lost"
    figures = {}
    for pipeline in answer["pipelines"]:
        name = pipeline["namespace"], pipeline["pipeline"]
        figures[name] = {key: pipeline[key] for key in keys}
        figures |= {(*name, step["step"]): {key: step[key] for key in keys} for step in pipeline["steps"]}
    return figures
