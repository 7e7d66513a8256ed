"""Redacting a spec. What remains is which step calls which template, after what, and how often."""

from typing import Any

REDACTED = "[redacted]"

# Objects and lists whose own fields are redacted in turn.
_NESTED_FIELDS = {
    "templates",
    "templateDefaults",
    "workflowTemplateRef",
    "templateRef",
    "steps",
    "dag",
    "tasks",
    "inline",
    "retryStrategy",
    "backoff",
    "continueOn",
    "suspend",
    "resource",
    "inputs",
    "outputs",
    "arguments",
    "parameters",
    "artifacts",
}
# Scalars, and lists of scalars, that are kept.
_KEPT_FIELDS = {
    "name",
    "template",
    "entrypoint",
    "onExit",
    "depends",
    "dependencies",
    "target",
    "clusterScope",
    "action",
    "limit",
    "retryPolicy",
    "duration",
    "factor",
    "maxDuration",
    "cap",
    "failed",
    "error",
    "failFast",
    "parallelism",
    "activeDeadlineSeconds",
    "timeout",
    "pendingTimeout",
    "shutdown",
    "daemon",
    "optional",
}
# Fields that keep a placeholder, because their presence matters.
_PLACEHOLDERS: dict[str, Any] = {
    **dict.fromkeys(["when", "expression", "withParam", "value", "successCondition", "failureCondition"], REDACTED),
    **{kind: {"image": REDACTED} for kind in ("container", "script")},
    "http": {"url": REDACTED},
    "data": {},
    "containerSet": {},
    "withItems": [REDACTED],
    "withSequence": {"count": REDACTED},
}


def skeleton(part: Any) -> Any:
    """An invalid spec is logged too, so any part may have any shape."""
    if isinstance(part, list):
        return [skeleton(each) for each in part]
    if not isinstance(part, dict):
        return part if isinstance(part, bool) else None
    return {key: kept for key, value in part.items() if (kept := _field(key, value)) is not None}


def _field(key: str, value: Any) -> Any:
    if key in _NESTED_FIELDS:
        return skeleton(value)
    if key == "hooks" and isinstance(value, dict):
        return {name: skeleton(hook) for name, hook in value.items()}
    if key in _KEPT_FIELDS:
        return _scalar(value)
    return _PLACEHOLDERS.get(key) if value else None


def _scalar(value: Any) -> Any:
    """A `{{...}}` variable may hold an expression, which may spell out a value."""
    if isinstance(value, list):
        return [_scalar(each) for each in value]
    return REDACTED if isinstance(value, dict) or "{{" in str(value) else value


def template_names(spec: Any) -> list[str]:
    templates = spec.get("templates") if isinstance(spec, dict) else None
    if not isinstance(templates, list):
        return []
    return [str(each.get("name")) for each in templates if isinstance(each, dict)]
