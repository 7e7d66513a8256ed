"""A workflow's spec, parsed once and indexed for the rules.

All of it follows from the admitted spec, so it is not part of the state, and replay never builds it.
"""

import functools
from typing import Any

from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.spec.dag_graph import DagGraph
from tiphys.controller.engine.spec.early_variables import given_parameters, with_early_variables
from tiphys.controller.engine.spec.references import overlaps, paths_read
from tiphys.controller.engine.spec.template_defaults import count_templates, with_defaults
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.events.values import NodePosition
from tiphys.controller.model.json_size import size_of
from tiphys.controller.model.names import workflow_template_key
from tiphys.controller.model.spec.workflow import Spec, Step, Template, parse
from tiphys.controller.model.state.workflow import Node

# In a logged WorkflowTemplate, the templates that failed validation and were left out, each with the reason.
INVALID_TEMPLATES = "invalidTemplates"


class CompiledTemplate:
    """A template, with what the rules look up in it."""

    def __init__(self, template: Template) -> None:
        self.template = template
        self.steps: dict[str, Step] = {step.name: step for step in template.all_steps}
        self.group_of = {step.name: index for index, group in enumerate(template.steps or ()) for step in group}
        self.inlines = {name: CompiledTemplate(step.inline) for name, step in self.steps.items() if step.inline}

    @functools.cached_property
    def graph(self) -> DagGraph:
        assert self.template.dag
        return DagGraph(self.template.dag)

    @property
    def variable_prefix(self) -> str:
        """The variable under which its members are found."""
        return "tasks" if self.template.dag else "steps"

    @functools.cached_property
    def hook_readers(self) -> dict[str, set[str]]:
        """For each step, the other steps of its group whose hooks read it."""
        found: dict[str, set[str]] = {}
        for name, group in self.group_of.items():
            for path in paths_read([{"expression": hook.expression} for hook in self.steps[name].hooks.values()]):
                if path[0] == "steps" and path[1:] and path[1] != name and self.group_of.get(path[1]) == group:
                    found.setdefault(path[1], set()).add(name)
        return found

    def reads_result_of(self, step: str) -> bool:
        """Stdout is kept only where something asks for it, since keeping it costs the pod its helpers."""
        return not self._results_read.isdisjoint({step, None}) or bool(OPEN in step and self._results_read)

    @functools.cached_property
    def _results_read(self) -> set[str | None]:
        """None stands for a step whose name is only known when it runs."""
        plain = to_plain(self.template)
        paths = [path for path in paths_read(plain) if path[0] == self.variable_prefix]
        steps = {path[1] if path[1:] else None for path in paths if overlaps(path[2:], ("outputs", "result"))}
        return steps | {None} if self.variable_prefix + ".{{" in repr(plain) else steps


def _by_name(spec: Spec) -> dict[str, CompiledTemplate]:
    """A WorkflowTemplate may repeat a name. As in Argo, the first template has it."""
    first: dict[str, Template] = {}
    for template in spec.templates:
        first.setdefault(template.name, template)
    return {name: CompiledTemplate(template) for name, template in first.items()}


class CompiledSpec:
    """A valid spec with `templateDefaults` applied. It finds templates, in the spec and in its WorkflowTemplates."""

    def __init__(self, raw_spec: Any, workflow_templates: dict[str, Any] | None = None) -> None:
        """`workflow_templates` is shared with the state, and may grow as the workflow runs."""
        self._parameters = given_parameters(raw_spec)
        self.spec = self._parse(raw_spec)
        self.compiled_templates = _by_name(self.spec)
        self._defaults = raw_spec.get("templateDefaults")
        self._workflow_templates = {} if workflow_templates is None else workflow_templates
        self._by_workflow_template: dict[str, dict[str, CompiledTemplate]] = {"": self.compiled_templates}
        self.size_of_defaults = self._copies_of_defaults(raw_spec)
        # Most workflows do none of these, and need not look at every node.
        text = repr(raw_spec)
        has_references = "templateRef" in text
        self.declares_metrics = has_references or "metrics" in text
        self.reads_config_maps = has_references or "configMapKeyRef" in text
        self.collects_artifacts = has_references or "artifactGC" in text

    def templates_in(self, workflow_template: str) -> dict[str, CompiledTemplate]:
        """The templates of a WorkflowTemplate, with the workflow's defaults. Empty if it has not been read."""
        if workflow_template not in self._by_workflow_template and workflow_template in self._workflow_templates:
            raw = {
                "templates": self._workflow_templates[workflow_template].get("templates"),
                "templateDefaults": self._defaults,
            }
            self.size_of_defaults += self._copies_of_defaults(raw)
            self._by_workflow_template[workflow_template] = _by_name(self._parse(raw))
        return self._by_workflow_template.get(workflow_template, {})

    def _parse(self, spec: dict[str, Any]) -> Spec:
        return parse(with_early_variables(with_defaults(spec), self._parameters), Spec)

    def _copies_of_defaults(self, spec: Any) -> int:
        return size_of(self._defaults) * count_templates(spec) if self._defaults else 0

    def compiled_template(self, name: str, position: NodePosition, boundary: Node | None) -> CompiledTemplate:
        """A template by its name or, if it has none, by the step that holds it."""
        inline = self.compiled_template_of(boundary).inlines.get(position.step) if not name and boundary else None
        if found := inline or self.templates_in(position.workflow_template).get(name):
            return found
        if fault := self._workflow_templates.get(position.workflow_template, {}).get(INVALID_TEMPLATES, {}).get(name):
            raise SpecError(fault)
        where = f" in {position.workflow_template.partition('/')[2]}" if position.workflow_template else ""
        raise SpecError(f"template name '{name}' undefined{where}")

    def compiled_template_of(self, node: Node) -> CompiledTemplate:
        return self.compiled_template(node.template, node.position, node.boundary)

    def may_nest(self, workflow_template: str, step: Step) -> bool:
        """Whether what it calls may have steps of its own."""
        if step.inline:
            return bool(step.inline.all_steps)
        if ref := step.template_ref:
            workflow_template = workflow_template_key(ref.name, ref.cluster_scope)
        callee = self.templates_in(workflow_template).get(ref.template if ref else step.template)
        return callee is None or bool(callee.steps)

    def step_of(self, node: Node) -> Step | None:
        if node.boundary and node.position.step:
            return self.compiled_template_of(node.boundary).steps[node.position.step]
        return None
