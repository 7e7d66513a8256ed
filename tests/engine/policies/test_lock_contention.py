"""Workflows that are dense in locks and `parallelism`, and share the controller's real lock queues, all come to an end.

Locks are nested in one order, so a hang is ours and not the author's. Set TIPHYS_SEEDS for a longer hunt.
"""

import functools
import heapq
import itertools
import os
import random
from types import SimpleNamespace

import pytest

from tests.engine import invariants
from tests.engine.simulator import START, admitted, simulate
from tests.engine.world import pod_timeline, workflow_timeline
from tiphys.controller.engine.decide import Engine
from tiphys.controller.engine.policies import parallelism
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.locks import LocksRequested, ParallelismSlot
from tiphys.controller.model.state.fold import fold
from tiphys.controller.service.effects.locks import LockEffects
from tiphys.controller.service.lock_manager import LockManager

SEEDS = int(os.environ.get("TIPHYS_SEEDS", "60"))
POD_SCRIPTS = ["run; wait 1; exit 0", "run; wait 3; exit 0", "run; exit 0", "run; wait 1; exit 1"]
EDITS = [""] * 6 + ['edit shutdown "Stop"', "edit parallelism 1", "edit suspend true; wait 2; edit suspend false"]


class Author:
    """A template calls only those of lower levels, and each level has its own locks."""

    def __init__(self, chance):
        self.chance, self.templates = chance, []

    def maybe(self, probability, **fields):
        return fields if self.chance.random() < probability else {}

    def spec(self):
        self.add(0, *[{"container": {"image": "i"}}] * 2, {"suspend": {"duration": "1"}})
        for level in range(1, self.chance.choice([3, 3, 4])):
            self.add(level, self.nest(), self.nest())
        return {
            "entrypoint": self.templates[-1]["name"],
            "templates": self.templates,
            "priority": self.chance.randint(0, 1),
            **self.maybe(0.4, parallelism=self.chance.randint(1, 2)),
            **self.maybe(0.1, synchronization=self.locks("whole")),
            **self.maybe(0.2, hooks=self.hooks("workflow")),
        }

    def add(self, level, *bodies):
        for body in bodies:
            strategy = {"limit": 1, **self.maybe(0.5, backoff={"duration": "2"})}
            extras = self.maybe(0.6, synchronization=self.locks(level)) | self.maybe(0.3, retryStrategy=strategy)
            if "container" in body:
                extras |= self.maybe(0.3, **{self.chance.choice(["timeout", "pendingTimeout"]): "2s"})
            self.templates.append({"name": f"t{len(self.templates)}", **body, **extras})

    def locks(self, level):
        mutex = {"mutexes": [{"name": f"m{level}"}]}
        semaphore = {"semaphores": [{"configMapKeyRef": {"name": "two", "key": f"s{level}"}}]}
        return self.chance.choice([mutex, mutex, mutex, semaphore, mutex | semaphore])

    def callee(self):
        return self.chance.choice(self.templates)["name"]

    def hooks(self, subject):
        alarm = {"template": self.callee(), "expression": f"{subject}.status == 'Running'"}
        return self.chance.choice([{"alarm": alarm}, {"exit": {"template": self.callee()}}])

    def step(self, noun, name):
        extras = self.maybe(0.15, withItems=["x", "y"]) | self.maybe(0.15, hooks=self.hooks(f"{noun}.{name}"))
        return {"name": name, "template": self.callee(), **extras}

    def nest(self):
        names = "abc"[: self.chance.randint(2, 3)]
        if self.chance.random() < 0.5:
            steps, cut = [self.step("steps", name) for name in names], self.chance.choice([1, 2, 3, 3])
            body = {"steps": [group for group in (steps[:cut], steps[cut:]) if group]}
        else:
            last = self.step("tasks", "z") | self.maybe(0.4, dependencies=["a"])
            body = {"dag": {"tasks": [*(self.step("tasks", name) for name in names[:-1]), last]}}
        return body | self.maybe(0.8, parallelism=self.chance.choice([1, 1, 2])) | self.maybe(0.1, failFast=True)


class Contest:
    """Several engines on one clock."""

    def __init__(self, seed):
        self.chance, self.now, self.pending, self.order = random.Random(seed), START, [], itertools.count()
        self.locks = LockManager(SimpleNamespace(start_soon=lambda _, line: setattr(line, "limit", 2)), None)
        self.locks.open()
        self.runs = [self.admit(f"w{index}") for index in range(self.chance.randint(1, 2))]

    def admit(self, name):
        log = [e.Entry(1, START, workflow := admitted(Author(self.chance).spec(), name))]
        run = SimpleNamespace(log=log, state=fold(log), last_delivery=START)
        run.engine, run.lock_requests = (
            Engine(run.state),
            LockEffects(run.state, self.locks, functools.partial(self.submit, run)),
        )
        self.expect(run, workflow_timeline(workflow.controls, f"wait 3; {self.chance.choice(EDITS)}"))
        self.decide(run, workflow)
        return run

    def submit(self, run, event):
        """Lock events come in order, but may come late."""
        run.last_delivery = max(run.last_delivery, self.now + self.chance.choice([0, 0, 0, 700]))
        self.expect(run, [(run.last_delivery - self.now, event)])

    def expect(self, run, timeline):
        for delay, observation in timeline:
            heapq.heappush(self.pending, (self.now + delay, next(self.order), run, observation))

    def decide(self, run, observation):
        list(run.engine.decide(observation, decisions := []))
        run.log += decisions
        for entry in decisions:
            run.lock_requests.follow(entry)
            match entry.event:
                case e.PodRequested(node, pod_request=pod_request):
                    self.expect(run, pod_timeline(node, pod_request, self.chance.choice(POD_SCRIPTS)))
                case e.TimerSet(node, timer, due):
                    self.expect(run, [(due - self.now, e.TimerFired(node, timer))])

    def play(self):
        while self.pending:
            self.now, _, run, observation = heapq.heappop(self.pending)
            if entry := run.engine.observe(observation, self.now):
                run.log.append(entry)
                self.decide(run, observation)
        return self


def test_no_mix_of_locks_and_parallelism_hangs():
    for seed in range(SEEDS):
        contest = Contest(seed).play()
        try:
            for run in contest.runs:
                invariants.check_end(run.state, run.log)
            assert not contest.locks.queues
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise


def test_the_search_finds_the_hang_when_a_waiter_gives_up_its_slot(monkeypatch):
    monkeypatch.setattr(parallelism, "parallelism_slot_of", lambda ctx, node: ParallelismSlot.GIVEN_UP)
    assert any(not run.state.finished for seed in range(SEEDS) for run in Contest(seed).play().runs)


def test_once_one_waiter_has_given_up_its_slot_all_still_finish(monkeypatch):
    """The first step gives its slot up, as one does that was adopted past the limit."""
    steps = [[{"name": name, "template": "alone"} for name in "abc"]]
    alone = {"name": "alone", "synchronization": {"mutexes": [{"name": "m"}]}, "container": {"image": "i"}}
    spec = {"templates": [{"name": "main", "parallelism": 1, "steps": steps}, alone]}
    monkeypatch.setattr(Author, "spec", lambda _: spec)
    usual = parallelism.parallelism_slot_of
    monkeypatch.setattr(
        parallelism,
        "parallelism_slot_of",
        lambda ctx, node: ParallelismSlot.GIVEN_UP if node.name[-1] == "a" else usual(ctx, node),
    )
    for run in Contest(0).play().runs:
        assert sum(isinstance(entry.event, LocksRequested) for entry in run.log) == 3
        invariants.check_end(run.state, run.log)


@pytest.mark.parametrize("field", ["timeout", "pendingTimeout"])
@pytest.mark.parametrize("more", [{}, {"retryStrategy": {"limit": 1}}])
def test_a_time_limit_ends_a_wait_for_a_lock(field, more):
    locked = {"container": {"image": "i"}, "synchronization": {"mutexes": [{"name": "m"}]}}
    steps = [[{"name": name, "template": name} for name in ("holds", "waits")]]
    templates = [{"name": "holds", **locked}, {"name": "waits", field: "30s", **locked, **more}]
    spec = {"templates": [{"name": "main", "steps": steps}, *templates]}
    node = simulate(spec, {"*.holds": "run; wait 600; exit 0"}).state.nodes["w[0].waits"]
    assert (node.phase, node.message, node.finished_at - START, node.pod) == ("Failed", "timeout", 30_000, None)
    assert simulate(spec, {"*.holds": "run; wait 20; exit 0"}).state.phase == "Succeeded"


def test_the_limit_on_a_retried_templates_wait_does_not_end_its_attempts():
    locked = {"container": {"image": "i"}, "synchronization": {"mutexes": [{"name": "m"}]}}
    steps = [[{"name": name, "template": name} for name in ("holds", "waits")]]
    templates = [{"name": "holds", **locked}, {"name": "waits", "timeout": "30s", "retryStrategy": {}, **locked}]
    run = simulate({"templates": [{"name": "main", "steps": steps}, *templates]}, {"*": "run; wait 20; exit 0"})
    assert run.state.phase == "Succeeded"
