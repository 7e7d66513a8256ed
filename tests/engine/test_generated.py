"""Generated workflows, in a world that fails and interrupts them at random, keep the invariants and come to an end.

Set TIPHYS_SEEDS for a longer hunt.
"""

import os
import random

import pytest

from tests.engine.simulator import simulate
from tiphys.controller.model.events.workflow import PodRequested

SEEDS = int(os.environ.get("TIPHYS_SEEDS", "200"))
BATCHES = 10

POD_SCRIPTS = [
    *["run; wait 1; exit 0", "wait 2; exit 0", "run; wait 3; exit 0", "run; exit 0"] * 4,
    "run; wait 1; exit 1",
    "wait 2; exit 2",
    "run; wait 1; delete; wait 1; exit 143",
    "run; wait 1; gone",
    "wait 1; evict no room",
    "refuse forbidden",
    "delay quota; wait 2; run; wait 1; exit 0",
    "run; write /out; wait 1; exit 0",
]
RESOURCE_SCRIPTS = ['locate; act; wait 1; show {"ok": true}'] * 3 + ["refuse no", "locate; act; wait 2; gone"]


class Author:
    """Writes one workflow. A template calls only those written before it, so that nothing recurs."""

    def __init__(self, chance: random.Random) -> None:
        self.chance, self.templates = chance, []

    def maybe(self, probability, **fields):
        return fields if self.chance.random() < probability else {}

    def pick(self, *choices):
        return self.chance.choice(choices)

    def spec(self):
        output = {"name": "out", "valueFrom": {"path": "/out"}, **self.maybe(0.3, globalName="g")}
        self.add({"container": {"image": "i"}, "outputs": {"parameters": [output]}})
        self.add({"container": {"image": "i"}, **self.maybe(0.3, timeout="2s")})
        resource = {"action": "get", "flags": ["thing", "it"], "successCondition": "ok"}
        self.add(self.pick({"suspend": {"duration": "2"}}, {"resource": resource}))
        members = [{"name": "main", "image": "i"}, {"name": "b", "image": "i", "dependencies": ["main"]}]
        read = {"name": "p", "valueFrom": {"configMapKeyRef": {"name": "c", "key": "k"}, "default": "d"}}
        daemon, reader = {"daemon": True}, {"inputs": {"parameters": [read]}}
        self.add(
            self.pick(
                *({"container": {"image": "i"}} | each for each in (daemon, reader)),
                {"containerSet": {"containers": members}},
                {"http": {"url": "u"}},
            )
        )
        for _ in range(self.chance.randint(1, 3)):
            body = self.pick(self.steps, self.dag)()
            self.add(body | self.maybe(0.4, parallelism=self.pick(1, 2)) | self.maybe(0.2, failFast=True))
        return {
            "entrypoint": self.templates[-1]["name"],
            "templates": self.templates,
            **self.maybe(0.3, parallelism=self.pick(1, 2, 3)),
            **self.maybe(0.15, activeDeadlineSeconds=self.chance.randint(0, 8)),
            **self.maybe(0.1, suspend=True),
            **self.maybe(0.1, synchronization={"mutexes": [{"name": "whole"}]}),
            **self.maybe(0.1, volumeClaimTemplates=[{"metadata": {"name": "v"}}]),
            **self.maybe(0.4, hooks=self.hooks("workflow", [])),
        }

    def add(self, template):
        strategy = {"limit": 1, "retryPolicy": self.pick("Always", "OnFailure", "OnError")}
        strategy |= self.maybe(0.4, backoff={"duration": "2", **self.maybe(0.3, maxDuration="4")})
        strategy |= self.maybe(0.2, expression="lastRetry.exitCode != '2'")
        # A template calls only earlier ones, so locks are always taken in one order.
        template |= self.maybe(0.15, synchronization={"mutexes": [{"name": f"m{len(self.templates)}"}]})
        template |= self.maybe(0.1, memoize={"key": "k", "cache": {"configMap": {"name": self.pick("full", "empty")}}})
        if template.get("daemon"):
            template.pop("synchronization", None)  # A second one would wait for the end of their template.
        self.templates.append(
            {"name": f"t{len(self.templates)}", **template, **self.maybe(0.25, retryStrategy=strategy)}
        )

    def callee(self):
        return self.chance.choice(self.templates)["name"]

    def hooks(self, subject, others):
        def condition():
            about = self.pick(subject, subject, subject, *others)
            usual = f"{about}.status == '{self.pick('Running', 'Succeeded', 'Failed')}'"
            return self.pick(*[usual] * 8, "true", "asFloat(workflow.duration) > 2", "asInt('x') > 0")

        hooks = self.maybe(0.6, exit={"template": self.callee(), **self.maybe(0.3, expression=condition())})
        return hooks | self.maybe(0.6, alarm={"template": self.pick("t0", "t1", "t2"), "expression": condition()})

    def step(self, noun, name, earlier, beside=()):
        conditions = ["true", "false", *(f"{{{{{noun}.{each}.status}}}} == Succeeded" for each in earlier)]
        conditions += [f"'{{{{{noun}.{each}.outputs.parameters.out}}}}' != x" for each in earlier[:1]]
        return {
            "name": name,
            **(self.maybe(0.1, inline={"container": {"image": "i"}}) or {"template": self.callee()}),
            **(self.maybe(0.2, withItems=["x", "y", "z"][: self.pick(1, 2, 3)]) or self.maybe(0.05, withParam="[]")),
            **self.maybe(0.2, when=self.pick(*conditions)),
            **self.maybe(0.2, continueOn={"failed": True, "error": self.pick(True, False)}),
            **self.maybe(0.2, hooks=self.hooks(f"{noun}.{name}", [f"{noun}.{each}" for each in beside])),
        }

    def steps(self):
        groups, earlier = [], []
        for letter in "abc"[: self.pick(1, 2, 3)]:
            names = [f"{letter}{index}" for index in range(self.pick(0, 1, 1, 2, 2, 3))]
            groups.append([self.step("steps", name, earlier, names) for name in names])
            earlier = earlier + names
        return {"steps": groups}

    def dag(self):
        tasks, uses_depends = [], self.pick(True, False)
        for name in "abcd"[: self.pick(1, 2, 3, 4)]:
            before = [task["name"] for task in tasks if self.chance.random() < 0.5]
            task = self.step("tasks", name, before)
            if uses_depends:
                terms = [each + self.pick("", "", ".Failed", ".Omitted", ".AnySucceeded") for each in before]
                task |= {"depends": self.pick(" && ", " || ").join(terms), "continueOn": None}
            else:
                task["dependencies"] = before
            tasks.append(task)
        target = self.chance.choice(tasks)["name"]
        return {"dag": {"tasks": tasks, **self.maybe(0.15, target=target), **self.maybe(0.2, failFast=False)}}

    def edits(self):
        changes = ['shutdown "Stop"', 'shutdown "Terminate"', "active_deadline_seconds 5", "parallelism 1"]
        changes += ["suspend true", "suspend true", "suspend false", "parallelism null"]
        script = [f"wait {self.chance.randint(0, 5)}; edit {self.pick(*changes)}" for _ in range(self.pick(0, 1, 2, 3))]
        return "; ".join([*script, "wait 3; edit suspend false"])


def given(seed):
    author = Author(chance := random.Random(seed))
    spec = author.spec()

    def life(request):
        if isinstance(request, PodRequested) and request.pod_request.daemon:
            return chance.choice(["run; wait 1; ready"] * 3 + ["run; ready; wait 2; exit 1", "run; wait 1; exit 0"])
        return chance.choice(POD_SCRIPTS if isinstance(request, PodRequested) else RESOURCE_SCRIPTS)

    return spec, {"workflow": author.edits(), "ReadCache full": {"created": 0}, "*": life}


@pytest.mark.parametrize("batch", range(BATCHES))
def test_generated_workflows_keep_the_invariants(batch):
    for seed in range(batch, SEEDS, BATCHES):
        try:
            assert simulate(*given(seed)).state.finished
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
