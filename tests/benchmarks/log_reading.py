"""How fast a log of a million events is read.

    python -m tests.benchmarks.log_reading build/million.db

If there is no such log, it is written: the engine's own events for a nightly pipeline with loops, conditions, retries
and an exit handler, fifty runs at a time, and for one run of it that has 1,000 pods.
"""

import argparse
import asyncio
import json
import os
import shlex
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.engine.simulator import admitted, play
from tests.store.logs import open_reader, open_writer
from tiphys.controller.audit.history import history_of
from tiphys.controller.model.events import codec
from tiphys.controller.model.names import CONTROLLER_ORIGIN
from tiphys.controller.model.status.summary import summary_of
from tiphys.store.records import Append, Record, Stream

AT_ONCE = 50
EVENTS_A_COMMIT = 6
PIPELINE = """
arguments: {parameters: [{name: bucket, value: "s3://warehouse/nightly"}]}
onExit: work
templates:
  - name: main
    dag:
      tasks:
        - {name: plan, template: save}
        - name: load
          template: load
          depends: plan
          when: "{{tasks.plan.outputs.parameters.out}} == saved"
          withSequence: {count: "SHARDS"}
          arguments: {parameters: [{name: shard, value: "{{item}}"}]}
        - {name: publish, template: work, depends: load.Succeeded}
  - name: load
    inputs: {parameters: [{name: shard}]}
    retryStrategy: {limit: 2, expression: "lastRetry.exitCode != '2'", backoff: {duration: "5"}}
    outputs: {parameters: [{name: rows, valueFrom: {path: /tmp/rows}}]}
    container:
      image: registry.example.com/data/loader:4.18.2
      command: [python, -m, loader]
      args: ["--from={{workflow.parameters.bucket}}", "--shard={{inputs.parameters.shard}}"]
      env: [{name: LOG_LEVEL, value: info}, {name: TOKEN, valueFrom: {secretKeyRef: {name: loader, key: token}}}]
      resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 2Gi}}
"""
_STARTING = "stuck ContainerCreating; wait 2; run worker-17; wait 30"
WORLD = {
    "*.load(3:3)(0)": f"{_STARTING}; delete; gone",
    "*.load(7:7)(*)": f"{_STARTING}; exit 137 OOMKilled",
    "*": f"{_STARTING}; exit 0",
}


class Story:
    """One run of the engine, to be logged under any name. Its nodes' ids stay, so `--redecide` would object."""

    def __init__(self, shards: int) -> None:
        run = play(admitted(PIPELINE.replace("SHARDS", str(shards)), "the-name"), WORLD)
        self._summary = codec.to_json(summary_of(run.state)).decode()
        self.events = [(each.seq, each.time, type(each.event), codec.encode(each.event)) for each in run.log]

    def appends(self, name: str, delay: int) -> list[Append]:
        stream = Stream(f"uid-of-{name}", CONTROLLER_ORIGIN, "ns", name)
        records = [
            Record(seq, at + delay, kind.KIND, kind.FORMAT, body.replace("the-name", name))
            for seq, at, kind, body in self.events
        ]
        summary = json.loads(self._summary.replace("the-name", name))
        summary = json.dumps(summary | {end: summary[end] + delay for end in ("started", "finished")})
        return [
            *(
                Append(stream, start, records[start : start + EVENTS_A_COMMIT], summary)
                for start in range(0, len(records), EVENTS_A_COMMIT)
            ),
            Append(stream, len(records), [], summary, close=True),
        ]


async def build(log: Path, events: int) -> None:
    usual, large = Story(20), Story(1000)
    waves = -(-(events - len(large.events)) // (len(usual.events) * AT_ONCE))
    async with open_writer(log) as writer:
        for wave in range(waves):
            runs = [usual.appends(f"nightly-{wave}-{n}", wave * 3_600_000) for n in range(AT_ONCE)]
            for together in zip(*runs, strict=True):
                await asyncio.gather(*map(writer.append, together))
        await asyncio.gather(*map(writer.append, large.appends("large", waves * 3_600_000)))


async def replay_everything(log: Path) -> dict[str, int]:
    """As `tiphys replay` does it: read, check the chain, decode and fold."""
    began, cpu_began, events = time.perf_counter(), time.process_time(), 0
    async with open_reader(log) as reader:
        for info in (infos := await reader.streams()):
            events += (await history_of(reader, info)).state().version
    wall, cpu = time.perf_counter() - began, time.process_time() - cpu_began
    return {
        "workflows": len(infos),
        "events": events,
        "events_a_second": round(events / wall),
        "events_a_cpu_second": round(events / cpu),
    }


def command(log: Path, *arguments: str, runs: int) -> dict[str, float]:
    """Medians, start-up included."""
    walls, cpus, peaks = zip(*(_once(log, arguments) for _ in range(runs)), strict=True)
    seconds, cpu_seconds = (round(statistics.median(each), 2) for each in (walls, cpus))
    return {"seconds": seconds, "cpu_seconds": cpu_seconds, "peak_mib": round(max(peaks) / 1024)}


def _once(log: Path, arguments: tuple[str, ...]) -> tuple[float, float, int]:
    """A child's peak starts at its parent's, so this must run while the benchmark is still small."""
    began = time.perf_counter()
    line = [Path(sys.executable).with_name("tiphys"), *arguments, "--log", log]
    _, status, usage = os.wait4(subprocess.Popen(line, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"tiphys {' '.join(arguments)} failed")
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss


def _build_apart(log: Path, events: int) -> None:
    asyncio.run(build(log, events))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("--events", type=int, default=1_000_000)
    options = parser.parse_args()
    if not options.log.exists():
        with ProcessPoolExecutor(1) as apart:
            apart.submit(_build_apart, options.log, options.events).result()
    for arguments, runs in (
        (("explain", "nightly-0-25"), 5),
        (("explain", "large"), 5),
        (("list", "--phase", "Failed"), 1),
        (("events", "--where", 'event.message == "pod deleted" && host == "worker-17"'), 1),
        (("verify",), 1),
    ):
        print(json.dumps({"command": shlex.join(arguments)} | command(options.log, *arguments, runs=runs)), flush=True)
    print(json.dumps({"command": "replay of every workflow"} | asyncio.run(replay_everything(options.log))))


if __name__ == "__main__":
    main()
