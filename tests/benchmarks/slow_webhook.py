"""How long a small workflow takes alone, and beside a namespace whose pods each wait for a slow admission webhook.

    python -m tests.benchmarks.slow_webhook build/webhook

The folder gets a private cluster with no node, and the log. The small workflow has three steps, whose pods end at once.
The other namespace has one-pod workflows, and a webhook that never answers, and is passed over once its time is up.
"""

import argparse
import asyncio
import contextlib
import json
import shutil
import sys
from pathlib import Path

from tests.benchmarks.neighbours import compared, run_pods, time_small_workflows
from tests.benchmarks.throughput.shapes import many
from tests.harness.api import ARGO, Api, Object, path
from tests.harness.cluster import Cluster
from tests.harness.processes import Controller, Process
from tests.harness.provision import install_crds

PORT = 9443  # In the cluster's own network.
SILENT = f"import socket, signal; server = socket.create_server(('127.0.0.1', {PORT}), backlog=4096); signal.pause()"


async def add_webhook(api: Api, namespace: str, seconds: int) -> None:
    webhook = {
        "name": "slow.example.com",
        "clientConfig": {"url": f"https://127.0.0.1:{PORT}/"},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "timeoutSeconds": seconds,
        "failurePolicy": "Ignore",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    url = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
    await api.raw("POST", url, {"metadata": {"name": "slow"}, "webhooks": [webhook]})


async def measure(cluster: Cluster, controller: Controller, args: argparse.Namespace) -> Object:
    async with Api(cluster.kubeconfig) as api, asyncio.TaskGroup() as group:
        quiet, slow = await api.new_namespace("quiet-"), await api.new_namespace("slow-")
        await add_webhook(api, slow, args.delay)
        controller.start(inside=True)
        kubelet = group.create_task(run_pods(api))
        await time_small_workflows(api, quiet, 5)  # For the controller to start, and warm up.
        alone = await time_small_workflows(api, quiet, args.seconds / 2)
        for workflow in many(args.workflows):
            await api.ensure(workflow, slow)
        beside = await time_small_workflows(api, quiet, args.seconds)
        kubelet.cancel()
        others = await api.items(path(ARGO, "Workflow", slow))
    unfinished = sum("finishedAt" not in each.get("status", {}) for each in others)
    return compared(alone, beside) | {"slow_workflows_unfinished_at_the_end": unfinished}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("--workflows", type=int, default=100, help="in the namespace with the webhook")
    parser.add_argument("--delay", type=int, default=9, help="seconds that each of its pods waits, up to 10")
    parser.add_argument("--seconds", type=float, default=40, help="beside that namespace")
    args = parser.parse_args()
    shutil.rmtree(args.folder / "controller", ignore_errors=True)
    args.folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        stack.callback((cluster := Cluster(args.folder / "cluster")).down)
        cluster.up(node=False)
        install_crds(cluster)
        stack.callback(Process(cluster.inside(sys.executable, "-c", SILENT), sys.stderr).kill)
        controller = stack.enter_context(contextlib.closing(Controller(cluster, args.folder / "controller")))
        print(json.dumps(asyncio.run(measure(cluster, controller, args))))


if __name__ == "__main__":
    main()
