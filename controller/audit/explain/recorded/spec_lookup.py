"""Looking up a node in a recorded spec. That spec was never validated, and does not include WorkflowTemplates."""

import contextlib
from typing import Any, TypeVar

import msgspec

from tiphys.controller.model.spec.merge import merged
from tiphys.controller.model.spec.workflow import Hook, RetryStrategy, Spec, Step, Template, hooks_of, parse
from tiphys.controller.model.state.fold_recorded import recorded_of
from tiphys.controller.model.state.workflow import Node, State

T = TypeVar("T")


class RecordedSpec:
    """Finds a node's step, hooks and retryStrategy. What is missing or malformed is treated as absent."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._spec = _mapping(state.workflow.spec)
        listed = self._spec.get("templates")
        templates = map(_mapping, listed if isinstance(listed, list) else ())
        self._templates = {str(template.get("name")): template for template in templates}
        self._steps: dict[str, dict[tuple[int | None, str], Step]] = {}  # By template, then by group and name.

    def step_of(self, node: Node) -> Step | None:
        if not (node.boundary and (template := self._template_of(node.boundary))):
            return None
        if node.boundary.template not in self._steps:
            parsed = _parsed({key: template.get(key) for key in ("steps", "dag")}, Template) or Template()
            groups = [(None, parsed.all_steps)] if parsed.dag else list(enumerate(parsed.steps or ()))
            self._steps[node.boundary.template] = {(at, step.name): step for at, steps in groups for step in steps}
        group = node.caller.parent
        group_index = group.position.index if group else None
        by_position = self._steps[node.boundary.template]
        return by_position.get((group_index, node.position.step)) or by_position.get((None, node.position.step))

    def hooks_of(self, node: Node) -> dict[str, Hook]:
        if node is self._state.root:
            holder: Spec | Step | None = _parsed({key: self._spec.get(key) for key in ("hooks", "onExit")}, Spec)
        else:
            holder = None if node.is_attempt else self.step_of(node)
        return hooks_of(holder) if holder else {}

    def retry_strategy_of(self, node: Node) -> RetryStrategy | None:
        if not (template := self._template_of(node)):
            return None
        default = _mapping(self._spec.get("templateDefaults")).get("retryStrategy")
        strategy = merged(default, template.get("retryStrategy"))
        return _parsed(self._spec.get("retryStrategy") if strategy is None else strategy, RetryStrategy)

    def _template_of(self, node: Node) -> dict[str, Any] | None:
        seen = recorded_of(self._state).nodes[node.name]
        is_in_workflow_template = seen.template_ref or (seen.scope or "").startswith(("namespaced/", "cluster/"))
        return None if is_in_workflow_template else self._templates.get(node.template)


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _parsed(raw: Any, kind: type[T]) -> T | None:
    with contextlib.suppress(msgspec.ValidationError, RecursionError):
        return parse(raw, kind)
    return None
