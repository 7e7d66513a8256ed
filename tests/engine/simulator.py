"""Runs a workflow through the real engine in virtual time, against a scripted world."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import yaml
from msgspec.structs import replace

from tests.engine import invariants
from tests.engine.world import (
    DEFAULT_DAEMON,
    DEFAULT_POD,
    DEFAULT_RESOURCE,
    START,
    Timeline,
    answer_to,
    grants,
    pod_timeline,
    resource_timeline,
    stopped,
    workflow_timeline,
)
from tiphys.controller.audit.whatif.virtual_time import VirtualTimeLoop
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.operations import OperationDelayed, OperationRequested
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.spec.base import Controls
from tiphys.controller.model.spec.workflow import parse
from tiphys.controller.model.state.workflow import State
from tiphys.controller.model.times import rfc3339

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
    created = rfc3339(START)
    settings = settings or Settings()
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
    A `|` separates the script of a pod from that of the pod or resource that follows it.
    Other keys give the answers to operations.
    `opening` is the log so far, which ends with an adoption or a retry.
    """
    loop = _ScriptedLoop(opening or [e.Entry(1, START, workflow)], world)
    loop.expect(workflow_timeline(workflow.controls, world.get("workflow", "")))
    loop.decide(loop.log[-1].event)
    loop.run()
    return Run(loop.state, loop.log)


class _ScriptedLoop(VirtualTimeLoop):
    """Answers each decision as the scripts of `world` say."""

    def __init__(self, log: Sequence[e.Entry], world) -> None:
        super().__init__(log)
        self._world = world
        self._scripts = [(_pattern(name), script) for name, script in world.items()]
        self._stops = Counter[str]()  # How often each node's pod has been stopped.
        self._steps = itertools.count()

    def should_stop_before(self, time: int) -> bool:
        return next(self._steps) >= MAX_OBSERVATIONS

    def decide(self, observation: e.Observation) -> None:
        super().decide(observation)
        self.expect((0, grant) for grant in grants(self.state))

    def respond(self, decision: e.Entry) -> None:
        match event := decision.event:
            case e.PodRequested(node, pod_request=pod_request):
                scripts = self._script_of(event, DEFAULT_DAEMON if pod_request.daemon else DEFAULT_POD).split("|")
                restarts = self.state.nodes[node].pod.restarts
                script = scripts[min(restarts, len(scripts) - 1)]
                self._expect_until_stopped(node, pod_timeline(node, pod_request, script, restarts))
            case e.PodStopRequested(node, phase) if phase:
                self._stop_pod(node)
            case e.ResourceRequested(node):
                self.expect(resource_timeline(node, self._script_of(event, DEFAULT_RESOURCE).split("|")[-1]))
            case OperationRequested(node, operation):
                answer = replace(answer_to(operation, self._world), node=node, request=decision.seq)
                is_delay = answer.error.startswith("!")
                self.expect([(0, OperationDelayed(node, decision.seq, answer.error[1:]) if is_delay else answer)])

    def expect(self, timeline: Timeline, **options) -> None:
        for delay, observation in timeline:
            self.schedule(self.now + delay, 0, observation, **options)

    def _expect_until_stopped(self, node: str, timeline: Timeline) -> None:
        stops = self._stops[node]
        self.expect(timeline, still_applies=lambda: self._stops[node] == stops)

    def _stop_pod(self, node: str) -> None:
        events = (entry.event for entry in reversed(self.log))
        request = next(event for event in events if isinstance(event, e.PodRequested) and event.node == node)
        if "deaf" not in self._script_of(request, ""):
            self._stops[node] += 1
            latest = self.state.nodes[node].pod.latest
            self._expect_until_stopped(node, [(0, stopped(node, latest, request.pod_request))])

    def _script_of(self, request: e.PodRequested | e.ResourceRequested, default: str) -> str:
        script = next((script for pattern, script in self._scripts if pattern.fullmatch(request.node)), default)
        return script(request) if callable(script) else script


def _pattern(name: str) -> re.Pattern:
    return re.compile(re.escape(name).replace(r"\*", ".*"), re.DOTALL)
