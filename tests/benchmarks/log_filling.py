"""How long a small workflow takes alone, and beside a namespace that is filling the log.

    python -m tests.benchmarks.log_filling build/filling

The folder gets a private cluster with no node, and a tmpfs for the log. The small workflow has three steps, whose pods
end at once. The other namespace submits workflows at a steady rate, and one in eight never ends, so
running workflows alone would fill the log. Each is small, and logs the large template of a step that it skips. With
--inline each holds the large value itself, which also loads the API server and etcd.
"""

import argparse
import asyncio
import base64
import contextlib
import itertools
import json
import random
import shutil
import sqlite3
import time
from collections import Counter
from pathlib import Path

from tests.benchmarks.neighbours import compared, run_pods, time_small_workflows
from tests.benchmarks.throughput.meters import cpu_seconds
from tests.benchmarks.throughput.shapes import CONTAINER
from tests.harness import tools
from tests.harness.api import ARGO, Api, Object, path
from tests.harness.cluster import Cluster
from tests.harness.processes import Controller
from tests.harness.provision import install_crds

MIB = 1 << 20


async def flood(api: Api, namespace: str, size: int, mib_a_second: float, inline: bool) -> None:
    value = base64.b64encode(random.Random(0).randbytes(size * 3 // 4)).decode()
    large = {"arguments": {"parameters": [{"name": "p", "value": value}]}}
    templates = [{"name": "ends", "container": CONTAINER}, {"name": "endless", "suspend": {}}]
    unused = {"name": "unused", "script": CONTAINER | {"source": "" if inline else value}}
    workflow_template = {"metadata": {"name": "large"}, "spec": {"templates": [*templates, unused]}}
    await api.ensure({"apiVersion": ARGO, "kind": "WorkflowTemplate"} | workflow_template, namespace)
    began = time.monotonic()
    for number in itertools.count():
        step = {"name": "s", "templateRef": {"name": "large", "template": templates[number % 8 == 0]["name"]}}
        skipped = {"name": "never", "templateRef": {"name": "large", "template": "unused"}, "when": "1 == 2"}
        main = {"name": "main", "steps": [[step, skipped]]}
        spec = {"entrypoint": "main", "templates": [main]} | (large if inline else {})
        workflow = {"apiVersion": ARGO, "kind": "Workflow", "metadata": {"name": f"flood-{number}"}, "spec": spec}
        await api.raw("POST", path(ARGO, "Workflow", namespace), workflow)
        await asyncio.sleep(began + (number + 1) * size / MIB / mib_a_second - time.monotonic())


def _state_of(log: Path, quiet: str) -> Object:
    with contextlib.closing(sqlite3.connect(f"{log.as_uri()}?mode=ro", uri=True)) as connection:
        removed = Counter(namespace for (namespace,) in connection.execute(_REMOVED))
    return {
        "log_mib": round(log.stat().st_size / MIB),
        "free_mib": round(shutil.disk_usage(log).free / MIB),
        "removed_of_the_small": removed[quiet],
        "removed_of_the_flood": removed.total() - removed[quiet],
    }


_REMOVED = "SELECT namespace FROM ledger WHERE kind = 'removed'"


async def measure(cluster: Cluster, controller: Controller, args: argparse.Namespace) -> Object:
    async with Api(cluster.kubeconfig) as api, asyncio.TaskGroup() as group:
        quiet, noisy = await api.new_namespace("quiet-"), await api.new_namespace("noisy-")
        controller.start(f"--max-log-size={args.volume * 4 // 5}Mi", inside=True)
        kubelet = group.create_task(run_pods(api))
        await time_small_workflows(api, quiet, 5)  # For the controller to start, and warm up.
        alone = await time_small_workflows(api, quiet, args.seconds / 8)
        flooding = group.create_task(flood(api, noisy, args.size << 10, args.rate, args.inline))
        pids = {name: cluster.daemon_pid(name) for name in ("apiserver", "etcd")} | {
            "controller": controller.process.pid
        }
        before = {name: cpu_seconds(pid) for name, pid in pids.items()}
        beside = await time_small_workflows(api, quiet, args.seconds)
        cpu = {name: round(cpu_seconds(pid) - before[name], 1) for name, pid in pids.items()}
        flooding.cancel()
        kubelet.cancel()
    held_back = "Waiting for room in the controller's log" in controller.stderr.read_text()
    figures = compared(alone, beside) | {"flood_was_held_back": held_back}
    return figures | {"cpu_seconds": cpu} | _state_of(controller.log, quiet)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("--volume", type=int, default=200, help="MiB, of which --max-log-size is four fifths")
    parser.add_argument("--size", type=int, default=500, help="KiB that each workflow of the flood logs")
    parser.add_argument("--rate", type=float, default=3, help="MiB that the flood would log each second")
    parser.add_argument("--seconds", type=float, default=200, help="of the flood")
    parser.add_argument("--inline", action="store_true")
    args = parser.parse_args()
    (disk := args.folder / "disk").mkdir(parents=True, exist_ok=True)
    (args.folder / "controller.stderr").unlink(missing_ok=True)
    with contextlib.ExitStack() as stack:
        tools.run("mount", "-t", "tmpfs", "-o", f"size={args.volume}m", "tmpfs", disk)
        stack.callback(tools.run, "umount", "--lazy", disk)
        stack.callback((cluster := Cluster(args.folder / "cluster")).down)
        cluster.up(node=False)
        install_crds(cluster)
        controller = stack.enter_context(contextlib.closing(Controller(cluster, args.folder)))
        controller.log = disk / "log.db"
        print(json.dumps(asyncio.run(measure(cluster, controller, args))))


if __name__ == "__main__":
    main()
