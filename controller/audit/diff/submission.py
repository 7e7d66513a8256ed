"""What changed in what two runs were given: their specs, their parameters and the values of ConfigMaps."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tiphys.controller.audit.describe.phrases import describe_workflow_template
from tiphys.controller.audit.diff.changes import Change, Comparer
from tiphys.controller.audit.diff.run_facts import RunFacts, mapping
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.names import workflow_template_key


class SpecChange(Struct, frozen=True):
    """The fields of these two are part of the JSON output."""

    source: str  # Where it is written, such as "WorkflowTemplate nightly".
    path: str
    before: Any
    after: Any


class ConfigMapChange(Struct, frozen=True, rename="camel"):
    config_map: str
    key: str
    before: str | None
    after: str | None


def spec_changes(comparer: Comparer) -> list[SpecChange]:
    before, after = comparer.before, comparer.after
    changes = list(_own_spec_changes(comparer))
    old, new = before.state.workflow_templates, after.state.workflow_templates
    for key in old:
        if key in new:  # If only one run has it, the reference to it has changed or was not reached.
            one, other = _comparable_templates(old[key], new[key])
            changes += _from(_name_of(key), comparer.changes(one, other))
    edits = comparer.changes(_edits(before), _edits(after))
    changes += _from("Workflow, edited while it ran", edits)
    if not (before.is_recorded or after.is_recorded):
        changes += _from("Controller", comparer.changes(_settings(before), _settings(after)))
    return changes


def parameter_changes(comparer: Comparer) -> list[Change]:
    """One that comes from the same ConfigMap key in both runs is among the ConfigMap changes."""
    before, after = comparer.before, comparer.after
    changes: list[Change] = []
    for name in before.arguments | after.arguments:
        old, new = (run.arguments.get(name, {}) for run in (before, after))
        if "valueFrom" in old and (old.get("value"), old["valueFrom"]) == (new.get("value"), new.get("valueFrom")):
            continue
        changes += comparer.changes(before.parameters.get(name), after.parameters.get(name), name)
    return changes


def config_map_changes(comparer: Comparer) -> list[ConfigMapChange]:
    """Of the keys that both runs read."""
    old, new = comparer.before.config_map_values, comparer.after.config_map_values
    changed = (key for key in old if key in new and not comparer.is_same(old[key], new[key]))
    return [ConfigMapChange(*key, old[key], new[key]) for key in changed]


def config_maps_of_pods(run: RunFacts) -> list[str]:
    """Those that the kubelet reads, for `env`, `envFrom` or a volume. The log never has their values."""
    found: set[str] = set()
    pending: list[tuple[str, Any]] = [("", run.spec), *(("", each) for each in run.state.workflow_templates.values())]
    while pending:
        within, part = pending.pop()
        if isinstance(part, list):
            pending += ((within, each) for each in part)
        for key, value in mapping(part).items():
            if within and key in ("configMap", "configMapRef", "configMapKeyRef"):
                found.add(str(mapping(value).get("name", "")))
            pending.append((key if key in ("env", "envFrom", "volumes") else within, value))
    return sorted(found - {""})


def _own_spec_changes(comparer: Comparer) -> Iterator[SpecChange]:
    """A run's spec is joined with that of its `workflowTemplateRef`, so what its own did not change is from there."""
    before, after = comparer.before, comparer.after
    old, new = (mapping(run.state.workflow.written) or run.spec for run in (before, after))
    references = [written.get("workflowTemplateRef") for written in (old, new)]
    yield from _from("Workflow", comparer.changes(references[0], references[1], "workflowTemplateRef"))
    own = [change.name for change in comparer.changes(old, new)]
    base = mapping(references[1])
    inherited = "Controller's workflowDefaults"
    if base.get("name"):
        inherited = _name_of(workflow_template_key(str(base["name"]), bool(base.get("clusterScope"))))
    for change in comparer.changes(_without_values(before), _without_values(after)):
        is_own = any(_overlap(change.name, path) for path in own)
        yield SpecChange("Workflow" if is_own else inherited, change.name, change.before, change.after)


def _overlap(one: str, other: str) -> bool:
    shorter, longer = sorted((one, other), key=len)
    return longer.startswith(shorter) and longer[len(shorter) : len(shorter) + 1] in ("", ".", "[", " ")


def _without_values(run: RunFacts) -> dict[str, Any]:
    """Parameters are compared by themselves, and only where they come from is left in."""
    sources = {name: each["valueFrom"] for name, each in run.arguments.items() if each.get("valueFrom")}
    parameters = [{"name": name, "valueFrom": source} for name, source in sources.items()]
    arguments = mapping(run.spec.get("arguments")) | {"parameters": parameters}
    return run.spec | {"arguments": arguments, "workflowTemplateRef": None}


def _comparable_templates(before: Any, after: Any) -> list[dict[str, Any]]:
    """The log has only the templates that a run could reach, so one that the other lacks may not have changed."""
    old, new = (mapping(spec).get("templates") or [] for spec in (before, after))
    shared = {each.get("name") for each in old} & {each.get("name") for each in new}
    return [{"templates": [each for each in side if each.get("name") in shared]} for side in (old, new)]


def _edits(run: RunFacts) -> dict[str, Any]:
    submitted, last = to_plain(run.state.workflow.controls), to_plain(run.state.controls)
    return {key: last.get(key) for key in submitted | last if submitted.get(key) != last.get(key)}


def _settings(run: RunFacts) -> dict[str, Any]:
    workflow = run.state.workflow
    return {"artifactRepository": workflow.repository, "settings": to_plain(workflow.settings)}


def _name_of(workflow_template: str) -> str:
    return describe_workflow_template(workflow_template).removeprefix("the ")


def _from(source: str, changes: Iterator[Change]) -> Iterator[SpecChange]:
    return (SpecChange(source, change.name, change.before, change.after) for change in changes)
