"""Merging `templateDefaults` beneath every template."""

from typing import Any

from tiphys.controller.model.spec.merge import merged
from tiphys.controller.model.spec.workflow import BODIES


def with_defaults(spec: dict[str, Any]) -> dict[str, Any]:
    defaults = spec.get("templateDefaults")
    if not defaults:
        return spec
    return spec | {"templates": [_template(template, defaults) for template in spec.get("templates") or []]}


def count_templates(spec: Any) -> int:
    """Inline ones too. The spec may be malformed."""
    count = 0
    pending = [spec]
    while pending:
        if isinstance(part := pending.pop(), list):
            pending += part
        elif isinstance(part, dict):
            named = part.get("templates")
            count += bool(part.get("inline")) + (len(named) if isinstance(named, list) else 0)
            pending += map(part.get, ("templates", "steps", "dag", "tasks", "inline"))
    return count


def _template(template: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    # A template with no strategy of its own is left without one: whether it inherits is a rule of `retry`.
    only_beside_own = {*BODIES, "retryStrategy", "name"}
    applicable = {k: v for k, v in defaults.items() if k not in only_beside_own or template.get(k) is not None}
    whole: dict[str, Any] = merged(applicable, template)
    if whole.get("steps"):
        whole["steps"] = [[_step(step, defaults) for step in group] for group in whole["steps"]]
    if whole.get("dag"):
        whole["dag"] = whole["dag"] | {"tasks": [_step(task, defaults) for task in whole["dag"].get("tasks") or []]}
    return whole


def _step(step: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return step | {"inline": _template(step["inline"], defaults)} if step.get("inline") else step
