"""Where each node's template is, as Argo's clients look it up: `templateScope`, `templateRef` and `storedTemplates`."""

from collections.abc import Iterator
from typing import Any

from tiphys.controller.model.names import workflow_template_key
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.state.workflow import Node, State

Plain = dict[str, Any]  # A piece of a spec. One that nothing calls, or that is redacted, may be malformed.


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
        self._own_references = set[tuple[str, str, str, str]]()  # The WorkflowTemplate, template, step and hook.
        self._local_scope = f"local/{workflow.name}"
        if workflow.status_version < 2 or workflow.errors:
            return
        self._home = _owner(_plain(workflow.written).get("workflowTemplateRef"))
        if self._home:  # Argo runs a nameless copy of the template's spec.
            self._local_scope = "local/"
        if self._home or self._templates:
            self._templates[""] = _by_name(workflow.spec)
            self._follow_calls(_plain(workflow.spec))

    def scope_and_reference(self, node: Node) -> tuple[str, Plain | None]:
        caller = node.boundary if node.boundary and node.type is NodeType.CONTAINER else node
        holder = caller.boundary
        beside = holder.position.workflow_template if holder else ""
        owner = node.position.workflow_template
        is_reference = owner not in ("", beside)
        if holder and self._own_references and not is_reference:
            position = caller.caller.position
            subject = self._state.nodes[position.hook_of].position if position.hook else position
            is_reference = (beside, holder.template, subject.step, position.hook) in self._own_references
        if not is_reference:
            return beside or self._local_scope, None
        scope, _, name = owner.partition("/")
        reference = {"name": name, "template": node.template} | ({"clusterScope": True} if scope == "cluster" else {})
        return beside or self._local_scope, reference

    def stored(self) -> Plain:
        """Those that nodes use, and all that the entrypoint and the exit handler lead to."""
        if not self._state.workflow_templates:
            return self._stored
        used = {(node.position.workflow_template, node.template) for node in self._state.nodes.values()}
        return self._stored | {
            f"{owner}/{name}": template
            for owner in self._state.workflow_templates
            for name, template in self._templates[owner].items()
            if (owner, name) in used
        }

    def _follow_calls(self, spec: Plain) -> None:
        pending = [("", spec.get("entrypoint")), ("", spec.get("onExit"))]
        pending += {(node.position.workflow_template, node.template) for node in self._state.nodes.values()}
        seen = set[tuple[str, str]]()
        while pending:
            owner, name = pending.pop()
            if isinstance(name, str) and (owner, name) not in seen:
                seen.add((owner, name))
                if template := self._templates.get(owner, {}).get(name):
                    self._store(owner, name, template)
                    pending += self._calls_in(owner, template)

    def _store(self, owner: str, name: str, template: Plain) -> None:
        if owner or self._home:
            self._stored.setdefault(f"{owner or self._home}/{name}", template)

    def _calls_in(self, owner: str, template: Plain) -> Iterator[tuple[str, Any]]:
        for step in _steps_of(template):
            for hook, call in {"": step, **_plain(step.get("hooks"))}.items():
                if owner and _owner(_plain(call).get("templateRef")) == owner:
                    self._own_references.add((owner, str(template.get("name", "")), str(step.get("name")), hook))
            if inline := _plain(step.get("inline")):
                self._store(owner, f"inline/{step.get('name')}", inline)
                yield from self._calls_in(owner, inline)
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


def _by_name(spec: Any) -> dict[str, Plain]:
    templates = map(_plain, _items(_plain(spec).get("templates")))
    return {each["name"]: each for each in templates if isinstance(each.get("name"), str)}


def _steps_of(template: Plain) -> Iterator[Plain]:
    for group in [*_items(template.get("steps")), _plain(template.get("dag")).get("tasks")]:
        yield from map(_plain, _items(group))
