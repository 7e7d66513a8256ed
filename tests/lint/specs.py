"""Small workflows to check, written as the part that matters."""

from textwrap import dedent

from tiphys.controller.documents.yaml_files import read_documents
from tiphys.controller.lint.check import check_workflow
from tiphys.controller.model.events.values import Settings

LEAF = {
    "name": "leaf",
    "inputs": {"parameters": [{"name": "word", "default": "hi"}]},
    "outputs": {"parameters": [{"name": "out", "valueFrom": {"path": "/out"}}]},
    "container": {"image": "alpine"},
}
NEEDY = {"name": "needy", "inputs": {"parameters": [{"name": "must"}]}, "container": {"image": "alpine"}}


def plain(text):
    return read_documents(dedent(text).encode(), "test")[0].body if text else {}


def workflow(main="container: {image: alpine}", spec="", others=()):
    """`main` is the entrypoint's template, which may call `leaf`, `needy` and the `others`."""
    templates = [{"name": "main", **plain(main)}, *map(plain, others), LEAF, NEEDY]
    return {"metadata": {"name": "test"}, "spec": {"entrypoint": "main", "templates": templates, **plain(spec)}}


def findings(*parts, **named):
    return check_workflow(workflow(*parts, **named), Settings())


def summary(*parts, **named):
    """Each finding as `rule@field`, with a `?` before a warning."""
    return " ".join(map(_abbreviated, findings(*parts, **named)))


def _abbreviated(finding):
    mark = "?" if finding.severity == "warning" else ""
    return f"{mark}{finding.rule}@{finding.where[-1]}"


def pod(fields):
    return f"{{container: {{image: alpine}}, {fields}}}"


def steps(*groups):
    """Steps named a, b, c…, one to a group, each calling `leaf` unless it says otherwise."""
    return f"steps: [{', '.join(f'[{each}]' for each in _members(groups))}]"


def dag(*tasks, more=""):
    return f"dag: {{tasks: [{', '.join(_members(tasks))}], {more}}}"


def passing(value):
    return f'arguments: {{parameters: [{{name: word, value: "{value}"}}]}}'


def calling(template, name="lib"):
    return f"templateRef: {{name: '{name}', template: '{template}'}}"


def echoing(text, more=""):
    return f'{{container: {{image: a, args: ["{text}"]}}, {more}}}'


def output(fields):
    return f"outputs: {{parameters: [{{name: o, {fields}}}]}}"


def container_set(*containers, more=""):
    return f"containerSet: {{containers: [{', '.join(f'{{image: a, {each}}}' for each in containers)}], {more}}}"


def _members(members):
    for name, fields in zip("abcdefg", members, strict=False):
        template = "" if fields.startswith(("template", "inline")) else "template: leaf, "
        yield f"{{name: {name}, {template}{fields}}}"
