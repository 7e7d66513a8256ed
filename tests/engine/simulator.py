"""Runs a workflow through the real engine in virtual time, against a scripted world."""

import heapq
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

import yaml
from msgspec.structs import replace

from tests.engine import invariants
from tests.engine.world import (
    USUAL_POD,
    USUAL_RESOURCE,
    Timeline,
    answer_to,
    grants,
    pod_life,
    resource_life,
    stopped,
    workflow_life,
)
from tiphys.controller.engine.decide import Engine
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.operations import OperationRequested
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.spec.base import Controls
from tiphys.controller.model.spec.workflow import parse
from tiphys.controller.model.state.fold import fold
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.times import SECOND, rfc3339

START = 1_700_000_000 * SECOND
MAX_OBSERVATIONS = 20_000

# Every workflow may call these without declaring them.
STOCK_TEMPLATES = yaml.safe_load("""
- {name: work, container: {image: i}}
- name: echo
  inputs: {parameters: [{name: text}]}
  container: {image: i, args: ["{{inputs.parameters.text}}"]}
- name: save
  inputs: {parameters: [{name: text, default: saved}]}
  container: {image: i, args: ["{{inputs.parameters.text}}"]}
  outputs: {parameters: [{name: out, valueFrom: {path: /out}}]}
- {name: retried, retryStrategy: {limit: 1}, container: {image: i}}
- {name: gate, suspend: {}}
- {name: serve, daemon: true, container: {image: i}}
- {name: pack, container: {image: i}, outputs: {artifacts: [{name: out, path: /out}]}}
- {name: unpack, container: {image: i}, inputs: {artifacts: [{name: in, path: /in}]}}
""")


@dataclass
class Run:
    state: State
    log: list[e.Entry]

    def events(self, kind):
        return [entry.event for entry in self.log if isinstance(entry.event, kind)]

    @property
    def pod_requests(self):
        return {request.node: request.pod_request for request in self.events(e.PodRequested)}


def admitted(spec, name="w", settings=None, **metadata) -> e.WorkflowAdmitted:
    spec = {"entrypoint": "main"} | (yaml.safe_load(spec) if isinstance(spec, str) else spec)
    own = {template["name"] for template in spec["templates"]}
    spec["templates"] = spec["templates"] + [stock for stock in STOCK_TEMPLATES if stock["name"] not in own]
    controls = parse({field: spec.get(field) for field in Controls.__struct_encode_fields__}, Controls)
    created, settings = rfc3339(START), settings or Settings()
    return e.WorkflowAdmitted(f"uid-of-{name}", "ns", name, created, spec, settings, controls=controls, **metadata)


def simulate(spec, world=None, **admission) -> Run:
    """Run to the end, and check the invariants. See `play` for `world`."""
    run = play(admitted(spec, **admission), world or {})
    invariants.check(run.state, run.log)
    return run


def play(workflow: e.WorkflowAdmitted, world, opening: Sequence[e.Entry] = ()) -> Run:
    """Run until nothing more can happen.

    `world` maps node names, in which `*` stands for anything, to scripts; the first match counts. Its key "workflow"
    scripts the edits. In place of a script there may be a function that is given the request and returns one.
    A `|` parts the scripts of a pod and what follows it. Other keys give the answers to operations.
    An `opening` is the log so far, which ends with an adoption or a retry.
    """
    log = [*opening] or [e.Entry(1, START, workflow)]
    state, order = fold(log), itertools.count()
    engine, pending = Engine(state), []
    patterns = [(re.compile(re.escape(name).replace(r"\*", ".*"), re.S), script) for name, script in world.items()]

    def script_of(request: e.PodRequested | e.ResourceRequested, usual: str) -> str:
        script = next((script for pattern, script in patterns if pattern.fullmatch(request.node)), usual)
        return script(request) if callable(script) else script

    def expect(timeline: Timeline) -> None:
        for delay, observation in timeline:  # As in a worker, timers come after all else that is due.
            heapq.heappush(
                pending, (state.time + delay, isinstance(observation, e.TimerFired), next(order), observation)
            )

    def stop(node: str) -> None:
        request = next(e_ for each in reversed(log) if isinstance(e_ := each.event, e.PodRequested) and e_.node == node)
        if "deaf" not in script_of(request, ""):
            pending[:] = [each for each in pending if not _is_of_pod(each[-1], node)]
            heapq.heapify(pending)
            expect([(0, stopped(node, state.nodes[node].pod.latest, request.pod_request))])

    def decide(observation: e.Observation) -> None:
        decisions: list[e.Entry] = []
        for _ in engine.decide(observation, decisions):
            pass
        log.extend(decisions)
        for entry in decisions:
            if isinstance(entry.event, e.PodStopRequested) and entry.event.phase:
                stop(entry.event.node)
            expect(_answers(entry, state, world, script_of))
        expect((0, grant) for grant in grants(state))

    expect(workflow_life(workflow.controls, world.get("workflow", "")))
    decide(log[-1].event)
    for _ in range(MAX_OBSERVATIONS):
        if not pending or state.finished:
            break
        time, is_timer, _, observation = heapq.heappop(pending)
        if is_timer and state.timers.get(observation.node, {}).get(observation.timer, time + 1) > time:
            continue  # Dropped, or moved.
        if entry := engine.observe(observation, time):
            log.append(entry)
            decide(observation)
    return Run(state, log)


def _is_of_pod(observation: e.Observation, node: str) -> bool:
    return isinstance(observation, e.PodObserved | e.PodGone | e.PodRefused) and observation.node == node


def _answers(entry: e.Entry, state: State, world, script_of) -> Timeline:
    match entry.event:
        case e.PodRequested(node, pod_request=pod_request):
            scripts = script_of(entry.event, "run; ready" if pod_request.daemon else USUAL_POD).split("|")
            restarts = state.nodes[node].pod.restarts
            yield from pod_life(node, pod_request, scripts[min(restarts, len(scripts) - 1)], restarts)
        case e.ResourceRequested(node):
            yield from resource_life(node, script_of(entry.event, USUAL_RESOURCE).split("|")[-1])
        case OperationRequested(node, operation):
            yield 0, replace(answer_to(operation, world), node=node, request=entry.seq)
        case e.TimerSet(node, timer, due):
            yield max(due - state.time, 0), e.TimerFired(node, timer)
