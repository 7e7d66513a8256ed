"""Which templates of which WorkflowTemplates a spec can reach. Any of the specs may be malformed."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.model.names import library_of

_CLUSTER = "ClusterWorkflowTemplate"
_ANY = OPEN  # A name that holds a tag may turn out to be any.


class SharedName(NamedTuple):
    kind: str  # WorkflowTemplate or ClusterWorkflowTemplate.
    name: str

    @classmethod
    def of(cls, name: str, cluster_scope: object) -> "SharedName":
        return cls(_CLUSTER if cluster_scope else "WorkflowTemplate", name)

    @property
    def is_cluster(self) -> bool:
        return self.kind == _CLUSTER

    @property
    def library(self) -> str:
        return library_of(self.name, self.is_cluster)

    def __str__(self) -> str:
        return f'{self.kind} "{self.name[:253]}"'


# Each template's spec as it was read, or why it could not be.
Shared = Mapping[SharedName, dict[str, Any] | str]


def template_of(spec: Any) -> SharedName | None:
    match spec:
        case {"workflowTemplateRef": {"name": str(name), **rest}} if name:
            return SharedName.of(name, rest.get("clusterScope"))
    return None


def reached_from(spec: Any, shared: Shared) -> dict[SharedName, dict[str, Any] | str]:
    """What `templateRef`s lead to, however indirectly: a spec with only the templates that can be called.

    As in Argo, a fault in one of the others does not matter.
    """
    called: dict[SharedName, set[str]] = {}
    by_name: dict[SharedName, dict[str, list[Any]]] = {}
    pending = [(library, name) for library, name in _calls_in(spec, None) if library]
    anywhere = False
    while pending:
        library, name = pending.pop()
        if OPEN in library.name:
            pending += [] if anywhere else [(each, _ANY) for each in called]
            anywhere = True
            continue
        name = _ANY if anywhere or OPEN in name else name
        if library not in called:
            called[library], by_name[library] = set(), _by_name(shared.get(library))
        if called[library].isdisjoint((name, _ANY)):
            called[library].add(name)
            templates = list(by_name[library].values()) if name == _ANY else by_name[library].get(name)
            pending += [(each, inner) for each, inner in _calls_in(templates, library) if each]
    return {library: _only(names, found(library, shared)) for library, names in sorted(called.items())}


def found(name: SharedName, shared: Shared) -> dict[str, Any] | str:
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


def _calls_in(part: Any, home: SharedName | None) -> Iterator[tuple[SharedName | None, str]]:
    """A plain name means a template of `home`."""
    pending = [part]
    while pending:
        part = pending.pop()
        if isinstance(part, list):
            pending += part
        elif isinstance(part, dict):
            match part.get("templateRef"):
                case {"name": str(library), "template": str(name), **rest} if library:
                    yield SharedName.of(library, rest.get("clusterScope")), name
            yield from ((home, name) for name in (part.get("template"), part.get("onExit")) if isinstance(name, str))
            pending += map(part.get, ("templates", "steps", "dag", "tasks", "inline"))
            if isinstance(hooks := part.get("hooks"), dict):
                pending += hooks.values()
