"""How quickly `list -l`, `stats` and `diff` answer from a log of 100,000 runs, and whether `stats` is right.

    python -m tests.benchmarks.many_runs build/runs.db
    python -m tests.benchmarks.many_runs build/runs.db --postgres       # in a private server, which it then removes
    python -m tests.benchmarks.many_runs build/runs.db --postgres URL   # in this database, which it keeps

If there is no such file, it is written as an earlier release would have left it, and `tiphys index` then indexes it.
The runs are of 60 pipelines in 20 namespaces. Two thirds finished in the last 30 days, and the rest in the 30 before.
The engine plays 50 runs of each pipeline, and the others are copies with their own names, parameters and times. Their
nodes' ids stay, so `verify --redecide` would object. An empty PostgreSQL database is filled by `tiphys migrate`.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import os
import random
import shlex
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.harness.postgres import Postgres

DAY = 86_400_000
UNTIL = 1_790_000_000_000
SINCE = UNTIL - 30 * DAY
PERIOD = "--since", "2026-08-22T14:13:20Z", "--until", "2026-09-21T14:13:20Z"
PLAYED = 50
OPEN_RUNS = 200
RUNS_A_COMMIT = 200
MAX_SECONDS, MAX_MIB = 1, 150


async def build(log: Path, runs: int) -> None:
    # A child's peak memory starts at its parent's, so only the process that builds the log imports these.
    from tests.audit.runs import generated
    from tests.store.logs import open_writer
    from tiphys.controller.model.events import codec
    from tiphys.controller.model.state.fold import fold
    from tiphys.controller.model.status.summary import summary_of
    from tiphys.controller.service.workers.journal import Journal
    from tiphys.store.records import Append, Record, Stream

    rng = random.Random(0)
    pipelines = generated.pipelines(rng, 60, 20)

    def story(pipeline):
        workflow = generated.admitted(pipeline, "the-uid", "the-suffix", "the-revision", rng.randint(2, 6), SINCE)
        entries = generated.played(rng, pipeline, workflow, SINCE)
        return entries, [codec.encode(each.event) for each in entries], codec.to_plain(summary_of(fold(entries)))

    def copy(number: int, start: int) -> Append:
        entries, bodies, summary = rng.choice(stories[number])
        uid, suffix = str(uuid.UUID(int=rng.getrandbits(128))), "".join(rng.choices("bcdfghjklmnpqrstvwxz2456789", k=5))
        revision = f"r{(start // (DAY // 8)) * 7919 % 1_000_003:07}"  # Runs within three hours share it.
        text = "\n".join(bodies).replace("the-uid", uid).replace("the-suffix", suffix).replace("the-revision", revision)
        pace = rng.lognormvariate(0, 0.3)
        records = [
            Record(each.seq, start + round((each.time - SINCE) * pace), each.event.KIND, each.event.FORMAT, body)
            for each, body in zip(entries, text.split("\n"), strict=True)
        ]
        times = {record.kind: record.time for record in records}
        summary = summary | {"started": times["WorkflowStarted"], "finished": times["WorkflowFinished"]}
        stream = Stream(uid, "controller", pipelines[number].namespace, f"{pipelines[number].name}-{suffix}")
        return Append(stream, 0, records, json.dumps(summary).replace("the-suffix", suffix), close=True)

    stories = [[story(pipeline) for _ in range(PLAYED)] for pipeline in pipelines]
    weights = list(itertools.accumulate(rng.lognormvariate(0, 1) for _ in pipelines))
    starts = sorted(rng.randrange(30 * DAY) + (SINCE if n % 3 else SINCE - 30 * DAY) for n in range(runs))
    async with open_writer(log) as writer:
        for first in range(0, runs, RUNS_A_COMMIT):
            some = starts[first : first + RUNS_A_COMMIT]
            numbers = rng.choices(range(len(pipelines)), cum_weights=weights, k=len(some))
            await asyncio.gather(*map(writer.append, map(copy, numbers, some)))
        for number in range(OPEN_RUNS):
            pipeline = rng.choice(pipelines)
            workflow = generated.admitted(pipeline, f"open-{number}", f"open{number}", "newest", 3, UNTIL)
            entries = generated.played(rng, pipeline, workflow, UNTIL)[:12]
            stream = Stream(workflow.uid, "controller", workflow.namespace, workflow.name)
            await Journal(writer, stream, 0).append(entries, fold(entries))


def _build_apart(log: Path, runs: int) -> None:
    asyncio.run(build(log, runs))


def _recount_apart(log: Path, answers: list[dict]) -> dict:
    from tests.audit.runs.recount import figures_in, recount, run_in

    with contextlib.closing(sqlite3.connect(log)) as connection:
        rows = connection.execute("SELECT stream, time, kind, body FROM events ORDER BY stream, seq")
        streams = itertools.groupby(rows, key=lambda row: row[0])
        figures = recount((run_in(row[1:] for row in events) for _, events in streams), SINCE, UNTIL)
    attempts = sum(each["lost"]["attempts"] for name, each in figures.items() if len(name) == 2)
    agrees = all(
        figures_in(each) == figures and sum(cause["lost"]["attempts"] for cause in each["causes"]) == attempts
        for each in answers
    )
    return {"pipelines_and_steps": len(figures), "failed_attempts": attempts, "stats_agrees": agrees}


def apart(function, *arguments):
    with ProcessPoolExecutor(1) as process:
        return process.submit(function, *arguments).result()


def tiphys(log: str, *arguments: str) -> list[object]:
    return [Path(sys.executable).with_name("tiphys"), *arguments, "--log", log]


def measure(log: str, *arguments: str, repeats: int = 1) -> dict:
    """Medians, start-up included. The CPU time is the command's own, without a database server's."""
    walls, cpus, peaks = [], [], []
    for _ in range(repeats):
        with tempfile.TemporaryFile() as output:
            began = time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen(tiphys(log, *arguments), stdout=output).pid, 0)
            walls.append(time.perf_counter() - began)
            if status:
                sys.exit(f"tiphys {arguments[0]} failed")
            cpus.append(usage.ru_utime + usage.ru_stime)
            peaks.append(usage.ru_maxrss)
            output.seek(0)
            lines = sum(1 for _ in output)
    seconds, cpu_seconds = (round(statistics.median(each), 2) for each in (walls, cpus))
    figures = {"seconds": seconds, "cpu_seconds": cpu_seconds, "peak_mib": round(max(peaks) / 1024), "lines": lines}
    database = "postgresql" if "://" in log else "sqlite"
    print(json.dumps({"log": database, "command": shlex.join(arguments)} | figures), flush=True)
    return figures


def answer(log: str, *arguments: str):
    return json.loads(subprocess.check_output(tiphys(log, *arguments, "-o", "json")))


def within_targets(log: str, repeats: int) -> bool:
    [failed] = answer(log, "list", "--phase", "Failed", "--limit", "1")
    commands = [
        ("list", "-l", "team=data", *PERIOD),
        ("list", "-l", "team=data", *PERIOD, "-o", "json"),
        ("list", "-l", f"revision={failed['labels']['revision']},env in (prod,staging)"),
        ("list", "--pipeline", failed["pipeline"], *PERIOD),
        ("stats", *PERIOD),
        ("stats", *PERIOD, "-o", "json"),
        ("stats", "-l", "team=data", *PERIOD),
        ("diff", failed["uid"]),
        ("explain", "@latest"),
    ]
    figures = [measure(log, *each, repeats=repeats) for each in commands]
    measure(log, "list", "-l", "team", *PERIOD)  # It selects every run, and has no target.
    return all(each["seconds"] <= MAX_SECONDS and each["peak_mib"] <= MAX_MIB for each in figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--postgres", nargs="?", const="", metavar="URL")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--no-recount", action="store_true", help="which reads every event")
    options = parser.parse_args()
    logs = [str(options.log)]
    if not options.log.exists():
        apart(_build_apart, options.log, options.runs)
    measure(logs[0], "index")
    with contextlib.ExitStack() as stack:
        if options.postgres is not None:
            url = options.postgres or stack.enter_context(Postgres(shared_buffers="128MB")).new_database()
            if subprocess.run(tiphys(url, "list", "--limit", "1"), capture_output=True).returncode:
                measure(logs[0], "migrate", "--to", url)
            logs.append(url)
        outcomes = [within_targets(log, options.repeats) for log in logs]
        result = {"within_targets": all(outcomes)}
        if not options.no_recount:
            result |= apart(_recount_apart, options.log, [answer(log, "stats", *PERIOD) for log in logs])
    print(json.dumps(result))
    sys.exit(0 if all(result.values()) else 1)


if __name__ == "__main__":
    main()
