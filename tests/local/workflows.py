"""Workflows to test with."""

from typing import Any


def workflow(*templates: dict, name: str = "test", **spec: Any) -> dict:
    """The first template is the entrypoint."""
    return {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Workflow",
        "metadata": {"name": name},
        "spec": {"entrypoint": templates[0]["name"], "templates": list(templates), **spec},
    }


def shell(source: str, name: str = "work", container: dict | None = None, **template: Any) -> dict:
    script = {"image": "busybox", "command": ["sh"], "source": source, **(container or {})}
    return {"name": name, "script": script, **template}


def writing(*paths: object) -> dict:
    return {"parameters": [{"name": f"out{at}", "valueFrom": {"path": str(path)}} for at, path in enumerate(paths)]}


def for_each(items: list, template: dict, **fields: Any) -> dict:
    """The template gets each item as `inputs.parameters.n`."""
    arguments = {"parameters": [{"name": "n", "value": "{{item}}"}]}
    step = {"name": "each", "template": template["name"], "withItems": items, "arguments": arguments}
    taking = template | {"inputs": {"parameters": [{"name": "n"}]}}
    return workflow({"name": "main", "steps": [[step]]}, taking, **fields)


def in_turn(*templates: dict, **fields: Any) -> dict:
    steps = [[{"name": template["name"], "template": template["name"]}] for template in templates]
    return workflow({"name": "main", "steps": steps}, *templates, **fields)
