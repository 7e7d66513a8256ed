"""Timing a small workflow, alone and beside a namespace that is in the way."""

import asyncio
import contextlib
import statistics
import time

from tests.benchmarks.throughput.kubelet import InstantKubelet
from tests.benchmarks.throughput.shapes import chain
from tests.harness.api import ARGO, Api, Object, path

PAUSE_SECONDS = 0.5
PATIENCE_SECONDS = 120


async def run_pods(api: Api) -> None:
    kubelet = InstantKubelet(api)
    async with asyncio.TaskGroup() as group:
        async for change in api.watch(path("v1", "Pod")):
            if change["type"] == "ADDED":
                group.create_task(kubelet.finish(change["object"]))


async def time_small_workflows(api: Api, namespace: str, seconds: float) -> list[float]:
    times, deadline, [small] = list[float](), time.monotonic() + seconds, chain(3)
    async with contextlib.aclosing(api.watch(url := path(ARGO, "Workflow", namespace))) as changes:
        while time.monotonic() < deadline:
            began = time.monotonic()
            name = (await api.call("POST", url, small | {"metadata": {"generateName": "small-"}}))["metadata"]["name"]
            async with asyncio.timeout(PATIENCE_SECONDS):
                while not (status := _status_of(await anext(changes), name)).get("finishedAt"):
                    pass
            if status["phase"] != "Succeeded":
                raise SystemExit(f"{name} did not succeed: {status.get('message')}")
            times.append(time.monotonic() - began)
            await asyncio.sleep(PAUSE_SECONDS)
    return times


def _status_of(change: Object, name: str) -> Object:
    return change["object"].get("status", {}) if change["object"]["metadata"]["name"] == name else {}


def compared(alone: list[float], beside: list[float]) -> Object:
    ratio = round(statistics.median(beside) / statistics.median(alone), 2)
    return {"alone": _figures(alone), "beside": _figures(beside), "ratio": ratio}


def _figures(times: list[float]) -> Object:
    middle, late = statistics.median(times), statistics.quantiles(times, n=10)[-1]
    return {"runs": len(times), "median": round(middle, 3), "p90": round(late, 3), "longest": round(max(times), 3)}
