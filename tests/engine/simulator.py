"""Runs a workflow through the real engine in virtual time, against a scripted world."""

import heapq
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

import yaml

from controller.engine.deciding import Engine
from controller.model import events as e
from controller.model.fold import fold
from controller.model.spec import parse
from controller.model.spec_parts import Controls
from controller.model.state import State
from controller.model.times import SECOND, rfc3339
from tests.engine import invariants
from tests.engine.world import USUAL_POD, USUAL_RESOURCE, Told, pod_life, resource_life, workflow_life

START = 1_700_000_000 * SECOND
MOST_OBSERVATIONS = 500_000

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
""")


@dataclass
class Run:
    state: State
    log: list[e.Entry]

    def events(self, kind):
        return [entry.event for entry in self.log if isinstance(entry.event, kind)]

    @property
    def jobs(self):
        return {request.node: request.job for request in self.events(e.PodRequested)}


def admitted(spec, name="w", settings=None, **metadata) -> e.WorkflowAdmitted:
    spec = {"entrypoint": "main"} | (yaml.safe_load(spec) if isinstance(spec, str) else spec)
    own = {template["name"] for template in spec["templates"]}
    spec["templates"] = spec["templates"] + [stock for stock in STOCK_TEMPLATES if stock["name"] not in own]
    controls = parse({field: spec.get(field) for field in Controls.__struct_encode_fields__}, Controls)
    created, settings = rfc3339(START), settings or e.Settings()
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
    An `opening` is the log so far, which ends with an adoption or a retry.
    """
    log = [*opening] or [e.Entry(1, START, workflow)]
    state, order = fold(log), itertools.count()
    engine, agenda = Engine(state), []
    patterns = [(re.compile(re.escape(name).replace(r"\*", ".*"), re.S), script) for name, script in world.items()]

    def script_of(request: e.PodRequested | e.ResourceRequested, usual: str) -> str:
        script = next((script for pattern, script in patterns if pattern.fullmatch(request.node)), usual)
        return script(request) if callable(script) else script

    def expect(told: Told) -> None:
        for delay, observation in told:  # As in a worker, timers come after all else that is due.
            heapq.heappush(
                agenda, (state.time + delay, isinstance(observation, e.TimerFired), next(order), observation)
            )

    def decide(observation: e.Observation) -> None:
        decisions: list[e.Entry] = []
        for _ in engine.decide(observation, decisions):
            pass
        log.extend(decisions)
        for entry in decisions:
            match entry.event:
                case e.PodRequested(node, job=job):
                    expect(pod_life(node, job, script_of(entry.event, USUAL_POD)))
                case e.ResourceRequested(node):
                    expect(resource_life(node, script_of(entry.event, USUAL_RESOURCE)))
                case e.TimerSet(node, timer, due):
                    expect([(max(due - state.time, 0), e.TimerFired(node, timer))])

    expect(workflow_life(workflow.controls, world.get("workflow", "")))
    decide(log[-1].event)
    for _ in range(MOST_OBSERVATIONS):
        if not agenda or state.finished:
            break
        time, is_timer, _, observation = heapq.heappop(agenda)
        if is_timer and state.timers.get(observation.node, {}).get(observation.timer, time + 1) > time:
            continue  # Dropped, or moved.
        if entry := engine.observe(observation, time):
            log.append(entry)
            decide(observation)
    return Run(state, log)
