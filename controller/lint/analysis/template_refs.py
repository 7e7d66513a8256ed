"""Which templates of which WorkflowTemplates a spec can reach. Any of the specs may be malformed."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.model.names import workflow_template_key

_CLUSTER = "ClusterWorkflowTemplate"
_ANY = OPEN  # A name that holds a tag may turn out to be any.


class WorkflowTemplateName(NamedTuple):
    kind: str  # WorkflowTemplate or ClusterWorkflowTemplate.
    name: str

    @classmethod
    def of(cls, name: str, cluster_scope: object) -> "WorkflowTemplateName":
        return cls(_CLUSTER if cluster_scope else "WorkflowTemplate", name)

    @property
    def is_cluster(self) -> bool:
        return self.kind == _CLUSTER

    @property
    def workflow_template(self) -> str:
        return workflow_template_key(self.name, self.is_cluster)

    def __str__(self) -> str:
        return f'{self.kind} "{self.name[:253]}"'


# Each template's spec as it was read, or why it could not be.
WorkflowTemplates = Mapping[WorkflowTemplateName, dict[str, Any] | str]


def template_of(spec: Any) -> WorkflowTemplateName | None:
    match spec:
        case {"workflowTemplateRef": {"name": str(name), **rest}} if name:
            return WorkflowTemplateName.of(name, rest.get("clusterScope"))
    return None


def reached_from(spec: Any, shared: WorkflowTemplates) -> dict[WorkflowTemplateName, dict[str, Any] | str]:
    """What `templateRef`s lead to, however indirectly: a spec with only the templates that can be called.

    As in Argo, a fault in one of the others does not matter.
    """
    called: dict[WorkflowTemplateName, set[str]] = {}
    by_name: dict[WorkflowTemplateName, dict[str, list[Any]]] = {}
    pending = [(workflow_template, name) for workflow_template, name in _calls_in(spec, None) if workflow_template]
    anywhere = False
    while pending:
        workflow_template, name = pending.pop()
        if OPEN in workflow_template.name:
            pending += [] if anywhere else [(each, _ANY) for each in called]
            anywhere = True
            continue
        name = _ANY if anywhere or OPEN in name else name
        if workflow_template not in called:
            called[workflow_template], by_name[workflow_template] = set(), _by_name(shared.get(workflow_template))
        if called[workflow_template].isdisjoint((name, _ANY)):
            called[workflow_template].add(name)
            templates = (
                list(by_name[workflow_template].values()) if name == _ANY else by_name[workflow_template].get(name)
            )
            pending += [(each, inner) for each, inner in _calls_in(templates, workflow_template) if each]
    return {
        workflow_template: _only(names, found(workflow_template, shared))
        for workflow_template, names in sorted(called.items())
    }


def found(name: WorkflowTemplateName, shared: WorkflowTemplates) -> dict[str, Any] | str:
    return shared.get(name, f"{name} not found")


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


def _only(names: set[str], spec: dict[str, Any] | str) -> dict[str, Any] | str:
    if isinstance(spec, str):
        return spec
    return {"templates": [each for each in _templates(spec) if _ANY in names or str(each.get("name")) in names]}


def _calls_in(part: Any, home: WorkflowTemplateName | None) -> Iterator[tuple[WorkflowTemplateName | None, str]]:
    """A plain name means a template of `home`."""
    pending = [part]
    while pending:
        part = pending.pop()
        if isinstance(part, list):
            pending += part
        elif isinstance(part, dict):
            match part.get("templateRef"):
                case {"name": str(workflow_template), "template": str(name), **rest} if workflow_template:
                    yield WorkflowTemplateName.of(workflow_template, rest.get("clusterScope")), name
            yield from ((home, name) for name in (part.get("template"), part.get("onExit")) if isinstance(name, str))
            pending += map(part.get, ("templates", "steps", "dag", "tasks", "inline"))
            if isinstance(hooks := part.get("hooks"), dict):
                pending += hooks.values()
