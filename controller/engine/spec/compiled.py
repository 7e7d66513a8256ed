"""A workflow's spec, parsed once and indexed for the rules.

All of it follows from the admitted spec, so it is not part of the state, and replay never builds it.
"""

import functools
from typing import Any

from tiphys.controller.engine.core.errors import SpecError
from tiphys.controller.engine.spec.dag_graph import Graph
from tiphys.controller.engine.spec.references import overlaps, paths_read
from tiphys.controller.engine.spec.template_defaults import count_templates, with_defaults
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.events.values import Place
from tiphys.controller.model.json_size import size_of
from tiphys.controller.model.names import library_of
from tiphys.controller.model.spec.workflow import Spec, Step, Template, parse
from tiphys.controller.model.state.workflow import Node


class Routine:
    """A template, with what the rules look up in it."""

    def __init__(self, template: Template) -> None:
        self.template = template
        self.steps: dict[str, Step] = {step.name: step for step in template.all_steps}
        self.group_of = {step.name: index for index, group in enumerate(template.steps or ()) for step in group}
        self.inlines = {name: Routine(step.inline) for name, step in self.steps.items() if step.inline}

    @functools.cached_property
    def graph(self) -> Graph:
        assert self.template.dag
        return Graph(self.template.dag)

    @property
    def noun(self) -> str:
        """The variable under which its members are found."""
        return "tasks" if self.template.dag else "steps"

    @functools.cached_property
    def watchers(self) -> dict[str, set[str]]:
        """For each step, the others in its group whose hooks read it."""
        found: dict[str, set[str]] = {}
        for name, group in self.group_of.items():
            for path in paths_read([{"expression": hook.expression} for hook in self.steps[name].hooks.values()]):
                if path[0] == "steps" and path[1:] and path[1] != name and self.group_of.get(path[1]) == group:
                    found.setdefault(path[1], set()).add(name)
        return found

    def reads_result_of(self, step: str) -> bool:
        """Stdout is kept only where something asks for it, since keeping it costs the pod its helpers."""
        return not self._results_read.isdisjoint({step, None})

    @functools.cached_property
    def _results_read(self) -> set[str | None]:
        """None stands for a step whose name is only known when it runs."""
        plain = to_plain(self.template)
        paths = [path for path in paths_read(plain) if path[0] == self.noun]
        steps = {path[1] if path[1:] else None for path in paths if overlaps(path[2:], ("outputs", "result"))}
        return steps | {None} if self.noun + ".{{" in repr(plain) else steps


class Program:
    def __init__(self, raw_spec: Any, library: dict[str, Any] | None = None) -> None:
        """`library` may grow as the workflow runs."""
        self.spec = parse(with_defaults(raw_spec), Spec)
        self.routines = {template.name: Routine(template) for template in self.spec.templates}
        self._defaults, self._library = raw_spec.get("templateDefaults"), {} if library is None else library
        self._shelves: dict[str, dict[str, Routine]] = {"": self.routines}
        self.size_of_defaults = self._copies_of_defaults(raw_spec)
        # Most workflows do none of these, and need not look at every node.
        text = repr(raw_spec)
        self.declares_metrics, self.reads_config_maps, self.collects_artifacts = (
            word in text or "templateRef" in text for word in ("metrics", "configMapKeyRef", "OnWorkflowCompletion")
        )

    def shelf(self, library: str) -> dict[str, Routine]:
        """The templates of a WorkflowTemplate, with the workflow's defaults. Empty if it has not been read."""
        if library not in self._shelves and library in self._library:
            raw = {"templates": self._library[library].get("templates"), "templateDefaults": self._defaults}
            self.size_of_defaults += self._copies_of_defaults(raw)
            self._shelves[library] = {each.name: Routine(each) for each in parse(with_defaults(raw), Spec).templates}
        return self._shelves.get(library, {})

    def _copies_of_defaults(self, spec: Any) -> int:
        return size_of(self._defaults) * count_templates(spec) if self._defaults else 0

    def routine(self, name: str, place: Place, boundary: Node | None) -> Routine:
        """A template by its name or, if it has none, by the step that holds it."""
        inline = self.routine_of(boundary).inlines.get(place.step) if not name and boundary else None
        if found := inline or self.shelf(place.library).get(name):
            return found
        where = f" in {place.library.partition('/')[2]}" if place.library else ""
        raise SpecError(f"template name '{name}' undefined{where}")

    def routine_of(self, node: Node) -> Routine:
        return self.routine(node.template, node.place, node.boundary)

    def may_nest(self, library: str, step: Step) -> bool:
        """Whether what it calls may have steps of its own."""
        if step.inline:
            return bool(step.inline.all_steps)
        if ref := step.template_ref:
            library = library_of(ref.name, ref.cluster_scope)
        callee = self.shelf(library).get(ref.template if ref else step.template)
        return callee is None or bool(callee.steps)

    def step_of(self, node: Node) -> Step | None:
        return self.routine_of(node.boundary).steps[node.place.step] if node.boundary and node.place.step else None
