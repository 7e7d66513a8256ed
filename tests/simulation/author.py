"""Valid workflows from a seed. A steady one has no race of its own, so its outcome depends on no timing."""

SEMAPHORE = {"name": "limits", "key": "two"}

_MANIFEST = """
apiVersion: v1
kind: ConfigMap
metadata: {generateName: thing-}
data: {uid: "{{workflow.uid}}", node: "{{node.name}}", state: new}
"""


class Author:
    def __init__(self, chance, steady):
        self._chance, self._steady, self._templates = chance, steady, []

    def _maybe(self, probability, **fields):
        return fields if self._chance.random() < probability else {}

    def _racing(self, probability, **fields):
        return {} if self._steady else self._maybe(probability, **fields)

    def _pick(self, *choices):
        return self._chance.choice(choices)

    def spec(self):
        """A template calls only earlier ones, so nothing recurs, and locks are always taken in one order."""
        pod = {"container": {"image": "i", "command": ["c"]}}
        self._add(pod | self._racing(0.2, timeout="3s"))
        self._add(pod | {"outputs": {"parameters": [{"name": "out", "valueFrom": {"path": "/out"}}]}})
        mutex = {"mutexes": [{"name": "pods"}]}, "mutex-1"
        locks, label = self._pick(mutex, ({"semaphores": [{"configMapKeyRef": SEMAPHORE}]}, "semaphore-2"))
        self._add(pod | {"synchronization": locks, "metadata": {"labels": {"lock": label}}})
        conditions = {"successCondition": "data.state == good", "failureCondition": "data.state == bad"}
        self._add({"resource": {"action": "create", "manifest": _MANIFEST} | conditions})
        self._add({"suspend": self._pick({"duration": "2"}, {})})
        for _ in range(self._pick(1, 1, 2)):
            self._add(self._pick(self._steps, self._dag)() | self._maybe(0.3, parallelism=self._pick(1, 2)))
        return {
            "entrypoint": self._templates[-1]["name"],
            "templates": self._templates,
            **self._maybe(0.2, parallelism=2),
            **self._maybe(0.15, synchronization={"mutexes": [{"name": "whole"}]}),
            **self._maybe(0.1, volumeClaimTemplates=[{"metadata": {"name": "v"}, "spec": {}}]),
            **self._maybe(0.2, podGC={"strategy": self._pick("OnPodCompletion", "OnWorkflowCompletion")}),
            **self._maybe(0.3, hooks=self._hooks("workflow")),
            **self._racing(0.15, activeDeadlineSeconds=self._chance.randint(1, 10)),
        }

    def _add(self, template):
        strategy = {"limit": 1, "retryPolicy": self._pick("Always", "OnFailure")}
        strategy |= self._maybe(0.3, backoff={"duration": "2"})
        template = {"name": f"t{len(self._templates)}"} | template | self._maybe(0.25, retryStrategy=strategy)
        if "resource" in template and "retryStrategy" in template:
            template["resource"]["manifest"] = _MANIFEST.replace("{{node.name}}", "{{node.name}}({{retries}})")
        self._templates.append(template)

    def _hooks(self, subject):
        alarm = {"template": "t0", "expression": f"{subject}.status == '{self._pick('Succeeded', 'Failed')}'"}
        return self._maybe(0.7, exit={"template": self._pick("t0", "t1", "t2")}) | self._maybe(0.4, alarm=alarm)

    def _step(self, noun, name, earlier):
        conditions = ["false", *(f"{{{{{noun}.{each}.status}}}} == Succeeded" for each in earlier)]
        return {
            "name": name,
            "template": self._chance.choice(self._templates[:3] + self._templates)["name"],
            **self._maybe(0.2, withItems=["x", "y"]),
            **self._maybe(0.15, when=self._pick(*conditions)),
            **self._maybe(0.15, hooks=self._hooks(f"{noun}.{name}")),
        }

    def _steps(self):
        groups, earlier = [], []
        for letter in "abc"[: self._pick(1, 2, 3)]:
            names = [f"{letter}{index}" for index in range(self._pick(1, 1, 2))]
            steps = [self._step("steps", name, earlier) for name in names]
            groups.append([step | self._maybe(0.4, continueOn={"failed": True}) for step in steps])
            earlier += [step["name"] for step in steps if "withItems" not in step]
        return {"steps": groups} | self._racing(0.2, failFast=True)

    def _dag(self):
        tasks = []
        for name in "abcd"[: self._pick(2, 3, 4)]:
            before = [task["name"] for task in tasks if self._chance.random() < 0.5]
            depends = " && ".join(self._pick(each, each, f"({each} || {each}.Failed)") for each in before)
            tasks.append(self._step("tasks", name, before) | ({"depends": depends} if depends else {}))
        return {"dag": {"tasks": tasks, "failFast": False} | self._racing(0.5, failFast=True)}
