"""The workflows of a soak, each with its right outcome, model-labelled from Argo's rules."""

from dataclasses import dataclass

from tests.harness.api import ARGO, Object

SEMAPHORE_LIMIT = 3
SEMAPHORE = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"name": "limits"},
    "data": {"n": f"{SEMAPHORE_LIMIT}"},
}
GUARDED_LABEL = "guarded"
OK, FAILED = "Succeeded", "Failed"


@dataclass(frozen=True)
class Shape:
    main: Object
    phase: str
    pods: dict[str, str]  # The phase of every pod's node, by its name less the workflow's.
    on_exit: str | None = None

    def workflow(self, name: str, collect_pods: bool) -> Object:
        spec = {"entrypoint": "main", "templates": [{"name": "main", **self.main}, *_TEMPLATES]}
        spec["schedulerName"] = "none"  # The stand-in has the pods to itself, even where there is a node.
        if self.on_exit:
            spec["onExit"] = self.on_exit
        if collect_pods:  # Only a pod that has been deleted can be created twice.
            spec["podGC"] = {"strategy": "OnPodCompletion", "deleteDelayDuration": "0s"}
        return {"apiVersion": ARGO, "kind": "Workflow", "metadata": {"name": name}, "spec": spec}


def _test(name: str, left: str, right: str, **more: object) -> Object:
    """The one command that the stand-in kubelet knows."""
    return {"name": name, "container": {"image": "busybox", "command": ["test", left, "=", right]}, **more}


_TEMPLATES = [
    _test("ok", "a", "a"),
    _test("bad", "a", "b"),
    _test("flaky", "{{retries}}", "2", retryStrategy={"limit": 5}),
    _test("hopeless", "a", "b", retryStrategy={"limit": 1}),
    _test("saw-failure", "{{workflow.status}}", FAILED),
    _test("is-one", "{{inputs.parameters.n}}", "1", inputs={"parameters": [{"name": "n"}]}),
    _test(
        "guarded",
        "a",
        "a",
        metadata={"labels": {GUARDED_LABEL: "true"}},
        synchronization={"semaphores": [{"configMapKeyRef": {"name": "limits", "key": "n"}}]},
    ),
]


def _call(name: str, template: str, **more: object) -> Object:
    return {"name": name, "template": template, **more}


def _steps(*calls: Object) -> Object:
    return {"steps": [[call] for call in calls]}


def _dag(*calls: Object) -> Object:
    return {"dag": {"tasks": list(calls)}}


_ITEM = {"parameters": [{"name": "n", "value": "{{item}}"}]}

SHAPES = {
    "steps": Shape(
        _steps(_call("a", "ok"), _call("b", "ok"), _call("c", "ok")), OK, {"[0].a": OK, "[1].b": OK, "[2].c": OK}
    ),
    "steps-fail": Shape(
        _steps(_call("a", "ok"), _call("b", "bad"), _call("c", "ok")),
        FAILED,
        {"[0].a": OK, "[1].b": FAILED, ".onExit": OK},
        on_exit="saw-failure",
    ),
    "dag": Shape(
        _dag(_call("a", "ok"), _call("b", "ok"), _call("c", "ok", depends="a && b")),
        OK,
        {".a": OK, ".b": OK, ".c": OK, ".onExit": OK},
        on_exit="ok",
    ),
    "dag-fail": Shape(
        _dag(_call("a", "ok"), _call("b", "bad", depends="a"), _call("c", "ok", depends="b")),
        FAILED,
        {".a": OK, ".b": FAILED},
    ),
    "loop": Shape(_steps(_call("a", "ok", withSequence={"count": "4"})), OK, {f"[0].a({n}:{n})": OK for n in range(4)}),
    "loop-fail": Shape(
        _steps(_call("a", "is-one", withItems=[0, 1, 2], arguments=_ITEM), _call("b", "ok")),
        FAILED,
        {"[0].a(0:0)": FAILED, "[0].a(1:1)": OK, "[0].a(2:2)": FAILED},
    ),
    "retry": Shape(_steps(_call("a", "flaky")), OK, {"[0].a(0)": FAILED, "[0].a(1)": FAILED, "[0].a(2)": OK}),
    "retry-fail": Shape(
        _dag(_call("a", "hopeless")), FAILED, {".a(0)": FAILED, ".a(1)": FAILED, ".onExit": OK}, on_exit="saw-failure"
    ),
    "semaphore": Shape(_dag(_call("a", "guarded"), _call("b", "guarded")), OK, {".a": OK, ".b": OK}),
}
