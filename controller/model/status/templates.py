"""What a status shows of templates: `templateScope`, `templateRef`, `storedTemplates` and each `valueFrom`."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from tiphys.controller.model.events.values import Value
from tiphys.controller.model.names import workflow_template_key
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.state.workflow import Node, State

Plain = dict[str, Any]  # A piece of a spec. One that nothing calls, or that is redacted, may be malformed.

_NONE: Plain = {}


def stored_key(scope: str, template: str, reference: Plain | None) -> str:
    """The key in `storedTemplates` of the template of a node with these fields."""
    return f"{_owner(reference)}/{reference['template']}" if reference else f"{scope}/{template}"


class TemplateUse:
    """The templates of one workflow, indexed for the making of one status."""

    def __init__(self, state: State) -> None:
        workflow = state.workflow
        self._state = state
        self._templates = {owner: _by_name(spec) for owner, spec in state.workflow_templates.items()}
        self._stored: Plain = {}
        self._inlines: dict[int, Plain] = {}  # By their template's `id`, and their step.
        self._references: dict[tuple[str, str, str, str], Plain] = {}  # By WorkflowTemplate, template, step and hook.
        self._sources: dict[int, Plain] = {}  # By the template's `id`, and "inputs" or "outputs".
        self._local_scope = f"local/{workflow.name}"
        if workflow.status_version < 2 or workflow.errors:
            return
        self._home = _owner(_plain(workflow.written).get("workflowTemplateRef"))
        if self._home:  # Argo runs a nameless copy of the template's spec.
            self._local_scope = "local/"
        self._templates[""] = _by_name(workflow.spec)
        if self._home or state.workflow_templates:
            self._follow_calls()

    def scope_and_reference(self, node: Node) -> tuple[str, Plain | None]:
        subject = node.boundary if node.boundary and node.type is NodeType.CONTAINER else node
        beside = subject.boundary.position.workflow_template if subject.boundary else ""
        scope = beside or self._local_scope
        written = self._written_reference(subject.caller) if self._references else None
        if written and node.type is NodeType.TASK_GROUP:
            return scope, _reference(_owner(written), str(written.get("template")))
        owner = node.position.workflow_template
        return scope, _reference(owner, node.template) if owner and (written or owner != beside) else None

    def _written_reference(self, node: Node) -> Plain | None:
        """A position does not tell a `templateRef` within one WorkflowTemplate from a `template`."""
        position, holder = node.position, node.boundary
        step = self._state.nodes[position.hook_of].position.step if position.hook else position.step
        if holder is None:
            return None
        return self._references.get((holder.position.workflow_template, holder.template, step, position.hook))

    def with_sources(self, node: Node, values: tuple[Value, ...]) -> tuple[Value, ...]:
        """Its outputs with its template's `valueFrom`, which the log does not repeat."""
        if "" not in self._templates or not (template := self._template_of(node)):
            return values
        if (key := id(template)) not in self._sources:
            self._sources[key] = dict(_sources_in(template))
        if not (sources := self._sources[key]):
            return values
        return tuple(replace(each, value_from=each.value_from or sources.get(each.name)) for each in values)

    def is_daemon(self, node: Node) -> bool:
        return bool(self._template_of(node).get("daemon"))

    def _template_of(self, node: Node) -> Plain:
        if node.template or not node.boundary:
            return self._templates.get(node.position.workflow_template, {}).get(node.template, _NONE)
        holder = self._template_of(node.boundary)
        if id(holder) not in self._inlines:
            self._inlines[id(holder)] = {str(each.get("name")): each.get("inline") for each in _steps_of(holder)}
        return _plain(self._inlines[id(holder)].get(node.position.step)) or _NONE

    def stored(self) -> Plain:
        """Those that nodes use, and all that the workflow's own lead to."""
        if not self._state.workflow_templates:
            return self._stored
        used = self._used()
        return self._stored | {
            f"{owner}/{name}": template
            for owner in self._state.workflow_templates
            for name, template in self._templates[owner].items()
            if (owner, name) in used
        }

    def _used(self) -> dict[tuple[str, str], None]:
        return dict.fromkeys((node.position.workflow_template, node.template) for node in self._state.nodes.values())

    def _follow_calls(self) -> None:
        pending: list[tuple[str, Any]] = [("", name) for name in self._templates[""]]
        pending += self._used()
        seen = set[tuple[str, str]]()
        while pending:
            owner, name = pending.pop()
            if isinstance(name, str) and (owner, name) not in seen:
                seen.add((owner, name))
                if template := self._templates.get(owner, {}).get(name):
                    self._store(owner, name, template)
                    pending += self._calls_in(owner, name, template)

    def _store(self, owner: str, name: str, template: Plain) -> None:
        if owner or self._home:
            self._stored.setdefault(f"{owner or self._home}/{name}", template)

    def _calls_in(self, owner: str, name: str, template: Plain) -> Iterator[tuple[str, Any]]:
        for step in _steps_of(template):
            for hook, call in {"": step, **_plain(step.get("hooks"))}.items():
                if _owner(written := _plain(call).get("templateRef")):
                    self._references[owner, name, str(step.get("name")), hook] = _plain(written)
            if inline := _plain(step.get("inline")):
                self._store(owner, f"inline/{step.get('name')}", inline)
                yield from self._calls_in(owner, "", inline)
            elif reference := _plain(step.get("templateRef")):
                yield _owner(reference), reference.get("template")
            else:
                yield owner, step.get("template")


def _plain(value: Any) -> Plain:
    return value if isinstance(value, dict) else {}


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _owner(reference: Any) -> str:
    """The WorkflowTemplate that a `templateRef` or a `workflowTemplateRef` names, if there is one."""
    name = _plain(reference).get("name")
    return workflow_template_key(name, bool(reference.get("clusterScope"))) if name else ""


def _reference(owner: str, template: str) -> Plain:
    scope, _, name = owner.partition("/")
    return {"name": name, "template": template} | ({"clusterScope": True} if scope == "cluster" else {})


def _by_name(spec: Any) -> dict[str, Plain]:
    templates = map(_plain, _items(_plain(spec).get("templates")))
    return {each["name"]: each for each in templates if isinstance(each.get("name"), str)}


def _sources_in(template: Plain) -> Iterator[tuple[str, Plain]]:
    """Argo keeps those of a pod's outputs. One with variables is left out, as its text is not known."""
    if not any(template.get(body) for body in ("steps", "dag")) and "suspend" not in template:
        for parameter in map(_plain, _items(_plain(template.get("outputs")).get("parameters"))):
            if (source := _plain(parameter.get("valueFrom"))) and "{{" not in repr(source):
                yield str(parameter.get("name")), source


def _steps_of(template: Plain) -> Iterator[Plain]:
    for group in [*_items(template.get("steps")), _plain(template.get("dag")).get("tasks")]:
        yield from map(_plain, _items(group))
