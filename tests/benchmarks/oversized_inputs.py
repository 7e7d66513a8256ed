"""Print the CPU time and the peak memory that it takes to refuse each oversized input.

Each runs in a process of its own, through the real admission, workers and SQLite log, with no cluster.
"""

import argparse
import gc
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anyio
import msgspec
from msgspec.structs import replace

from tests.service.fake_runtime import FakeRuntime
from tests.simulation.isolation import oversized
from tests.simulation.scenes import spec_of
from tiphys.controller.kube.status.compress import SizeLimit, encode_to_fit
from tiphys.controller.kube.status.parse import PARSE_ERRORS, parse_node_status, parse_status
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.events.workflow import PodObserved
from tiphys.controller.model.pods import MAIN, CollectedOutputs, Container, Exit, Pod
from tiphys.controller.model.times import SECOND
from tiphys.controller.service.admission import admission
from tiphys.controller.service.workers.pool import open_worker_pool, wall_clock
from tiphys.store import open_log

CROWDS = {"crowd_of_fan_outs": lambda: oversized.sequence(50_000), "crowd_of_giants": oversized.handed_to_tasks}
CROWD_SIZE = 10
FITTING = {"fan_out": lambda: oversized.sequence(50_000), "longest_loop": lambda: oversized.sequence(100_000)}
SPECS = oversized.GIANTS | CROWDS | FITTING


class Runtime(FakeRuntime):
    """It packs each status as the real one does, and keeps neither that nor the calls."""

    async def publish(self, workflow, publication):
        await encode_to_fit(publication.status, SizeLimit(1 << 20))

    async def _begin(self, call):
        await anyio.lowlevel.checkpoint()

    async def create_pod(self, order, job):
        if job.capture_result:
            printed, main = CollectedOutputs(" ".join(job.spec["containers"][0]["args"])), Container(MAIN, exit=Exit(0))
            order.tell(PodObserved(order.node, Pod("uid", "Succeeded", (main,), collected=printed)))
        else:
            await super().create_pod(order, job)


def hurried_clock():
    """Each look at it takes half a second, so that no attempt is quick enough to be held back."""
    now = wall_clock()
    while True:
        yield (now := now + SECOND // 2)


async def run(name: str, log: Path) -> str:
    spec, runtime, clock = SPECS[name](), Runtime(), wall_clock
    spec = msgspec.json.decode(msgspec.json.encode(spec | spec_of(*spec["templates"])))
    if name == "endless_retries":
        runtime.exit_code, clock = 1, hurried_clock().__next__
    elif name in CROWDS:
        runtime.exit_code = None
    async with open_worker_pool(open_log(log), "bench", runtime, clock) as workers:
        started = []
        for index in range(CROWD_SIZE if name in CROWDS else 1):
            metadata = {"uid": str(index), "namespace": "ns", "name": f"w{index}"}
            metadata["creationTimestamp"] = "2026-01-01T00:00:00Z"
            admitted = admission({"metadata": metadata, "spec": spec}, Settings())
            if name in ("nested_loops", "unforeseen_loops"):  # As if only the run knew their lengths.
                admitted = replace(admitted, errors=())
            started.append(workers.admit(admitted))
        states = []
        while started:
            await (worker := started.pop(0)).opened.wait()
            if name not in CROWDS or worker.state.finished:
                await worker.done.wait()
            states.append(f"{worker.state.phase}: {worker.state.message}".removesuffix(": "))
    return states[0] if len(states) == 1 else f"{states.count('Running')} of {len(states)} run. {states[-1]}"


def read(status: bytes) -> str:
    """As an adoption does."""
    try:
        nodes = [parse_node_status(raw).prior_node(0) for raw in parse_status(status).raw_nodes().values()]
    except PARSE_ERRORS as error:
        return str(error)
    return f"{len(nodes)} nodes were read"


def measure(name: str) -> None:
    gc.freeze()
    gc.set_threshold(10_000, 5, 5)  # As in the controller.
    status = msgspec.json.encode(oversized.STATUSES[name]()) if name in oversized.STATUSES else b""
    Path("/proc/self/clear_refs").write_text("5")  # It resets the peak.
    began = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        outcome = read(status) if status else anyio.run(run, name, Path(folder, "log.db"))
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) >> 10
    print(f"{name:20}  {time.process_time() - began:6.1f}  {peak:8}  {outcome[:140]}", flush=True)


def main() -> None:
    known = [*oversized.GIANTS, *oversized.STATUSES, *CROWDS, *FITTING]
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.oversized_inputs", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}; by default all")
    parser.add_argument("--here", action="store_true", help="in this process, as for a profiler")
    args = parser.parse_args()
    if unknown := set(args.names) - set(known):
        parser.error(f"no such input: {', '.join(sorted(unknown))}")
    if not args.here:
        print(f"{'input':20}  {'CPU s':>6}  {'peak MiB':>8}  outcome", flush=True)
    for name in args.names or known:
        if args.here:
            measure(name)
        else:
            subprocess.run([sys.executable, "-m", __spec__.name, "--here", name], check=True)


if __name__ == "__main__":
    main()
