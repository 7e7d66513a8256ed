"""Runs to report on, from the simulator."""

import asyncio
import functools
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from tests.engine.simulator import START, admitted, play
from tests.recorder import argo
from tests.store.logs import open_reader, open_writer
from tiphys.controller.audit.history import History, history_of
from tiphys.controller.model.events import recorded as r
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.values import NodePosition
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.state.fold import fold
from tiphys.controller.service.workers.journal import Journal
from tiphys.store.records import Stream

NIGHTLY = """
onExit: notify
templates:
- name: main
  dag:
    tasks:
    - {name: extract, template: work}
    - {name: transform, template: work, depends: extract, withSequence: {count: 24}}
    - {name: load, template: loader, depends: transform}
    - {name: publish, template: work, depends: load}
    - {name: roll-back, template: work, depends: load.Failed}
- name: loader
  retryStrategy: {limit: 3, expression: 'lastRetry.exitCode == "75"', backoff: {duration: 30s}}
  container: {image: i}
- {name: notify, container: {image: i}}
"""
LAST_OUTPUT = "merging 24 partitions into orders\npartition 17: 41,203,118 rows, 7.9 GiB in memory\nKilled"
RESULT = "{{tasks.build.outputs.result}}"
MARKUP = "</script><img src=x onerror=\"document.title='run'\"><!--\x1b[31m&lt;\u202e$data"


def with_output(log, text):
    """As if each pod that failed had printed `text`."""

    def printed(event):
        failed = isinstance(event, e.PodObserved) and event.pod.exit_of("main") and event.pod.phase == "Failed"
        return replace(event, pod=replace(event.pod, last_output=text)) if failed else event

    return [replace(entry, event=printed(entry.event)) for entry in log]


def nightly():
    """A load is retried once, and then runs out of memory, which its retry expression does not cover."""
    world = {
        "*.extract": "wait 4; run pool-a-1; wait 48; exit 0",
        "*.transform*": lambda request: f"wait 5; run pool-a-2; wait {40 + sum(request.node.encode()) % 45}; exit 0",
        "*.load(0)": "wait 3; run pool-b-1; wait 22; exit 75",
        "*.load(1)": "wait 9; run pool-b-3; wait 96; exit 137 OOMKilled",
        "*": "wait 3; run pool-a-1; wait 17; exit 0",
    }
    log = play(replace(admitted(NIGHTLY, "nightly-orders"), namespace="data"), world).log
    last_try = next(entry.seq for entry in log if getattr(entry.event, "node", "").endswith("load(1)"))
    return with_output(log[:last_try], "the warehouse is busy") + with_output(log[last_try:], LAST_OUTPUT)


def run_of(main, world=None, *templates, **spec):
    return play(admitted({"templates": [{"name": "main", **main}, *templates], **spec}), world or {}).log


def step(name, template="work", **more):
    return {"name": name, "template": template, **more}


def retried():
    """`b` fails and `undo` runs. After `argo retry`, `b` succeeds, and `undo` is never reached."""
    first = run_of({"dag": {"tasks": [step("b"), step("undo", depends="b.Failed")]}}, {"w.b": "run; wait 9; exit 3"})
    second = run_of({"dag": {"tasks": [step("b")]}})
    second[0] = replace(second[0], event=e.WorkflowRetried(second[0].event, {}))
    shift, delay = len(first), first[-1].time - first[0].time + 5000

    def moved(event):
        return replace(event, cause=event.cause + shift) if isinstance(event, e.Decision) else event

    return first + [e.Entry(entry.seq + shift, entry.time + delay, moved(entry.event)) for entry in second]


def recorded():
    """Argo runs `b` after `a`, and again after `argo retry`. The edge is seen after the node that it leads to."""

    def new(name, type=NodeType.POD):
        position = NodePosition() if name == "w" else NodePosition("w", "w")
        return r.NodeSeen(name, name, type, Phase.RUNNING, position=position)

    events = [
        admitted({"templates": []}),
        r.WorkflowSeen(Phase.RUNNING, started=START),
        new("w", NodeType.DAG),
        new("w.a"),
        r.NodeSeen("w.a", phase=Phase.SUCCEEDED, finished=START + 4000),
        new("w.b"),
        r.NodeSeen("w.b", phase=Phase.FAILED, message="broke", finished=START + 6000),
        r.NodesWiped(("w.b",)),
        new("w.b"),
        r.NodeSeen("w.a", children=("w.b",)),
    ]
    return [e.Entry(seq, START + (seq - 1) * 1000, event) for seq, event in enumerate(events, 1)]


def marked_up():
    main = {"steps": [[step("each", withItems=[MARKUP.replace("(", "").replace(")", ""), "plain"])]]}
    log = run_of(main, {"*plain*": "run; exit 0", "*": f"run <b>host</b>; exit 1 {MARKUP.replace(';', '')}"})
    return with_output(log, f"{MARKUP}\nsecond line")


def fan_out(size):
    main = {"steps": [[step("each", withSequence={"count": size})], [step("after")]]}
    return run_of(main, {f"*({size // 2}:*": "run; wait 2; exit 1"}, parallelism=size // 10)


def chain(size):
    tasks = [step("t0"), *(step(f"t{index + 1}", depends=f"t{index}") for index in range(size - 1))]
    return run_of({"dag": {"tasks": tasks}}, {f"w.t{size // 2}": "run; wait 2; exit 1"})


def nested(size):
    """Loops within loops, three deep."""
    count = {"count": round(size ** (1 / 3))}
    levels = [
        {"name": "middle", "dag": {"tasks": [step("table", "inner", withSequence=count)]}},
        {"name": "inner", "steps": [[step("part", withSequence=count)]]},
    ]
    main = {"steps": [[step("region", "middle", withSequence=count)]]}
    return run_of(main, {"*region(2:2)*table(1:1)*part(2:2)": "run; wait 2; exit 1"}, *levels)


def stored(path, log, origin="controller") -> History:
    async def store():
        state = fold(log)
        stream = Stream(state.workflow.uid, origin, state.workflow.namespace, state.workflow.name)
        async with open_writer(path) as writer:
            await Journal(writer, stream, 0).append(log, state)
        async with open_reader(path) as reader:
            return await history_of(reader, await reader.stream(stream.key))

    with ThreadPoolExecutor() as thread:  # Playwright keeps a loop running in this one.
        return thread.submit(functools.partial(asyncio.run, store())).result()


def varied():
    """A daemon, a containerSet whose first container fails, an HTTP request, and a memoized step."""
    members = [{"name": "build", "image": "i"}, {"name": "test", "image": "i", "dependencies": ["build"]}]
    tasks = [step("db", "serve"), step("ping", "ping"), step("deps", "cached"), step("ci", "ci", depends="db && deps")]
    return run_of(
        {"dag": {"tasks": tasks}},
        {"ReadCache c": {"created": 0}, "w.ci": "run; wait 5; end build 2; exit 64"},
        {"name": "ci", "containerSet": {"containers": members}},
        {"name": "ping", "http": {"url": "https://example.com"}},
        {"name": "cached", "memoize": {"key": "k", "cache": {"configMap": {"name": "c"}}}, "container": {"image": "i"}},
    )


def failing_loop():
    """Of 200 items with long names that begin alike, three fail every attempt, and ten pass at their second."""
    items = [f"s3://warehouse/exports/2026/orders/part-{index:04}.parquet" for index in range(200)]
    world = {f"*({index}:*": "run; wait 2; exit 1" for index in (17, 93, 150)}
    world |= {f"*({index}:*)(0)": "run; wait 2; exit 1" for index in range(30, 40)}
    return run_of({"steps": [[step("convert", "retried", withItems=items)], [step("publish")]]}, world)


def long_output():
    """Coloured progress, a table with tabs, and at the very end the error."""
    rows = [f"\x1b[32mINFO\x1b[0m\tbatch {index}\t10%\r\x1b[32mINFO\x1b[0m\tbatch {index}\tdone" for index in range(40)]
    error = ["Traceback (most recent call last):", '  File "load.py", line 7', "\x1b[1;31mKeyError: 'customer'\x1b[0m"]
    log = run_of({"dag": {"tasks": [step("fetch"), step("load", depends="fetch")]}}, {"w.load": "run; wait 2; exit 1"})
    return with_output(log, "\n".join(rows + error))


def unfired_hook():
    """`build` prints its result and succeeds, so its hook for a failure never runs."""
    hooks = {"page-on-call": {"template": "work", "expression": 'tasks.build.status == "Failed"'}}
    use = step("ship", "echo", depends="build", arguments={"parameters": [{"name": "text", "value": RESULT}]})
    return run_of({"dag": {"tasks": [step("build", hooks=hooks), use]}}, {"w.build": "run; print digest-4f2a; exit 0"})


def evicted():
    script = "run worker-3; wait 5; trouble BeingRemoved; disrupt EvictionByEvictionAPI: evicting; delete; exit 143"
    return run_of({"dag": {"tasks": [step("train")]}}, {"w.train": script})


def recorded_from_argo(path) -> History:
    """The status that Argo itself wrote for a failed run, as a recorder logs it."""

    async def record():
        async with argo.recorder(path) as watcher:
            await watcher.sees(argo.pod("w.b(1)", 3), argo.sample("failed"))
            await watcher.reads_output("disk full")
            return await watcher.history()

    with ThreadPoolExecutor() as thread:
        return thread.submit(asyncio.run, record()).result()
