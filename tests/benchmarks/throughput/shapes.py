"""The work of each benchmark: the objects to create so that a given number of pods run."""

from tests.harness.api import ARGO, Object

CONTAINER = {"image": "busybox:1", "command": ["true"]}


def chain(size: int) -> list[Object]:
    return [_workflow("chain", [[{"name": f"s{number}", "template": "step"}] for number in range(size)])]


def fanout(size: int) -> list[Object]:
    return [_workflow("fanout", [[{"name": "s", "template": "step", "withSequence": {"count": str(size)}}]])]


def many(size: int) -> list[Object]:
    return [_workflow(f"w{number}", []) for number in range(size)]


def bare(size: int) -> list[Object]:
    """No controller, so the cost of the pods alone."""
    spec = {"restartPolicy": "Never", "containers": [{"name": "main", **CONTAINER}]}
    return [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": f"p{i}"}, "spec": spec} for i in range(size)]


SHAPES = {"chain": chain, "fanout": fanout, "many": many, "bare": bare}


def _workflow(name: str, steps: list[list[Object]]) -> Object:
    templates: list[Object] = [{"name": "step", "container": CONTAINER}]
    if steps:
        templates.append({"name": "main", "steps": steps})
    spec = {"entrypoint": templates[-1]["name"], "templates": templates}
    return {"apiVersion": ARGO, "kind": "Workflow", "metadata": {"name": name}, "spec": spec}
