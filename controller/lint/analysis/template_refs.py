"""Following `workflowTemplateRef` and `templateRef` to WorkflowTemplates. Any of the specs may be malformed."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.model.names import workflow_template_key
from tiphys.controller.model.spec.merge import merged

_CLUSTER = "ClusterWorkflowTemplate"
_WITHOUT_POD = ("steps", "dag", "suspend", "resource")
_ANY = OPEN  # A name that holds a variable may turn out to be any name.


class WorkflowTemplateName(NamedTuple):
    """Identifies a WorkflowTemplate in the workflow's namespace, or a ClusterWorkflowTemplate."""

    kind: str  # WorkflowTemplate or ClusterWorkflowTemplate.
    name: str

    @classmethod
    def of(cls, name: str, cluster_scope: object) -> "WorkflowTemplateName":
        return cls(_CLUSTER if cluster_scope else "WorkflowTemplate", name)

    @property
    def is_cluster(self) -> bool:
        return self.kind == _CLUSTER

    @property
    def key(self) -> str:
        """The key under which the log and the engine know it."""
        return workflow_template_key(self.name, self.is_cluster)

    def __str__(self) -> str:
        return f'{self.kind} "{self.name[:253]}"'


# Each WorkflowTemplate's spec, or the reason why it could not be read.
WorkflowTemplates = Mapping[WorkflowTemplateName, dict[str, Any] | str]


def workflow_template_ref_of(spec: Any) -> WorkflowTemplateName | None:
    """What the spec's `workflowTemplateRef` names, if it has one."""
    match spec:
        case {"workflowTemplateRef": {"name": str(name), **rest}} if name:
            return WorkflowTemplateName.of(name, rest.get("clusterScope"))
    return None


def reachable_templates(
    spec: Any, workflow_templates: WorkflowTemplates, *, hooks: bool = True, variables: bool = True
) -> dict[WorkflowTemplateName, dict[str, Any] | str]:
    """Each WorkflowTemplate that `templateRef`s lead to, however indirectly, cut down to the templates they can call.

    As in Argo, an error in one of its other templates does not matter. The flags say whether to follow the calls of
    hooks, and those whose names have variables. Argo's validation follows neither.
    """
    called: dict[WorkflowTemplateName, set[str]] = {}
    by_name: dict[WorkflowTemplateName, dict[str, list[Any]]] = {}
    pending = [(owner, name) for owner, name in _calls_in(spec, None, hooks) if owner]
    anything_may_be_called = False
    while pending:
        owner, name = pending.pop()
        if not variables and OPEN in owner.name + name:
            continue
        if OPEN in owner.name:
            if not anything_may_be_called:
                pending += [(each, _ANY) for each in called]
            anything_may_be_called = True
            continue
        if anything_may_be_called or OPEN in name:
            name = _ANY
        if owner not in called:
            called[owner] = set()
            by_name[owner] = _by_name(workflow_templates.get(owner))
        if called[owner].isdisjoint((name, _ANY)):
            called[owner].add(name)
            templates = list(by_name[owner].values()) if name == _ANY else by_name[owner].get(name)
            pending += [(each, inner) for each, inner in _calls_in(templates, owner, hooks) if each]
    return {
        owner: _with_only_templates(names, spec_or_reason(owner, workflow_templates))
        for owner, names in sorted(called.items())
    }


def spec_or_reason(name: WorkflowTemplateName, workflow_templates: WorkflowTemplates) -> dict[str, Any] | str:
    """The WorkflowTemplate's spec, or the reason why there is none."""
    return workflow_templates.get(name, f"{name} not found")


def template_names(spec: Any) -> set[str]:
    return set(_by_name(spec))


def _templates(spec: Any) -> list[dict[str, Any]]:
    match spec:
        case {"templates": list(templates)}:
            return [template for template in templates if isinstance(template, dict)]
    return []


def _by_name(spec: Any) -> dict[str, list[Any]]:
    named: dict[str, list[Any]] = {}
    for template in _templates(spec):
        named.setdefault(str(template.get("name")), []).append(template)
    return named


def _with_only_templates(names: set[str], spec: dict[str, Any] | str) -> dict[str, Any] | str:
    if isinstance(spec, str):
        return spec
    called = (each for each in _templates(spec) if _ANY in names or str(each.get("name")) in names)
    return {"templates": [with_pod_metadata(each, spec) for each in called]}


def with_pod_metadata(template: Any, spec: dict[str, Any]) -> Any:
    """A template that a `templateRef` leads to brings the `podMetadata` of its WorkflowTemplate, beneath its own."""
    beneath = spec.get("podMetadata")
    if beneath and isinstance(template, dict) and all(template.get(body) is None for body in _WITHOUT_POD):
        return template | {"metadata": merged(beneath, template.get("metadata"))}
    return template


def _calls_in(
    part: Any, home: WorkflowTemplateName | None, with_hooks: bool
) -> Iterator[tuple[WorkflowTemplateName | None, str]]:
    """Each call as a WorkflowTemplate and a template's name. A call without `templateRef` stays within `home`."""
    pending = [part]
    while pending:
        part = pending.pop()
        if isinstance(part, list):
            pending += part
        elif isinstance(part, dict):
            match part.get("templateRef"):
                case {"name": str(workflow_template), "template": str(name), **rest} if workflow_template:
                    yield WorkflowTemplateName.of(workflow_template, rest.get("clusterScope")), name
            names = (part.get("template"), with_hooks and part.get("onExit"))
            yield from ((home, name) for name in names if isinstance(name, str))
            pending += map(part.get, ("templates", "steps", "dag", "tasks", "inline"))
            if with_hooks and isinstance(hooks := part.get("hooks"), dict):
                pending += hooks.values()
