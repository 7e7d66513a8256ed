"""The fields that must be known before a workflow starts, such as dependencies, may read its parameters.

A task's name may not: it is part of a node's name, which a redacted export keeps.
"""

import contextlib
from collections.abc import Mapping
from typing import Any

from tiphys.controller.expressions.tags import OPEN, replace_tags
from tiphys.controller.model.spec.workflow import as_text

_Object = dict[str, Any]


def given_parameters(spec: _Object) -> dict[str, str]:
    """The variables of those of the workflow's parameters that have a value in the spec."""
    parameters = (spec.get("arguments") or {}).get("parameters") or ()
    valued = (each for each in parameters if each.get("value") is not None)
    return {f"workflow.parameters.{each.get('name')}": as_text(each["value"]) for each in valued}


def known_before_start(metadata: _Object, spec: Any) -> dict[str, str]:
    """The variables that a Workflow's own text gives."""
    variables = {f"workflow.{field}": metadata[field] for field in ("name", "namespace", "uid")}
    for family in "labels", "annotations":
        variables |= {f"workflow.{family}.{key}": value for key, value in (metadata.get(family) or {}).items()}
    with contextlib.suppress(AttributeError, TypeError):  # Validation says what is wrong with the parameters.
        variables |= given_parameters(spec)
    return variables


def with_early_variables(spec: _Object, variables: Mapping[str, str]) -> _Object:
    """The spec must fit the schema. A step with `inline` also loses what else it calls, as in Argo."""
    result = spec | {"templates": [_template(each, variables) for each in spec.get("templates") or ()]}
    if gc := spec.get("podGC"):
        result["podGC"] = _replaced(gc, ("deleteDelayDuration",), variables)
    return result


def early_text(text: str, variables: Mapping[str, str]) -> str:
    return replace_tags(text, variables.get) if OPEN in text else text


def early_value(value: Any, variables: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: early_value(each, variables) for key, each in value.items()}
    if isinstance(value, list):
        return [early_value(each, variables) for each in value]
    return early_text(value, variables) if isinstance(value, str) else value


def _template(template: _Object, variables: Mapping[str, str]) -> _Object:
    result = _with_names(template, "outputs", variables)
    if groups := template.get("steps"):
        result = result | {"steps": [[_step(step, variables) for step in group] for group in groups]}
    if dag := template.get("dag"):
        tasks = (_replaced(task, ("depends", "dependencies"), variables) for task in dag.get("tasks") or ())
        result = result | {"dag": dag | {"tasks": [_step(task, variables) for task in tasks]}}
    return result


def _step(step: _Object, variables: Mapping[str, str]) -> _Object:
    step = _with_names(step, "arguments", variables)
    if inline := step.get("inline"):
        return step | {"inline": _template(inline, variables), "template": None, "templateRef": None}
    return step


def _with_names(owner: _Object, field: str, variables: Mapping[str, str]) -> _Object:
    if not (listed := owner.get(field)):
        return owner
    families = filter(listed.get, ("parameters", "artifacts"))
    renamed = {family: [_replaced(each, ("name",), variables) for each in listed[family]] for family in families}
    return owner | {field: listed | renamed}


def _replaced(owner: _Object, fields: tuple[str, ...], variables: Mapping[str, str]) -> _Object:
    return owner | {field: early_value(owner[field], variables) for field in fields if owner.get(field)}
