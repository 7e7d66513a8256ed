"""`--patch`: an edit that says only what changes, so that it fits runs whose specs differ."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tiphys.controller.documents.decoding import decode_spec
from tiphys.controller.documents.yaml_files import UnreadableFile, read_values
from tiphys.controller.model.events.codec import to_plain

_TEMPLATE_BODIES = ("container", "script", "containerSet", "steps", "dag", "resource", "suspend", "http", "data")
_STEP_BODIES = ("template", "templateRef", "inline")


class BadPatch(Exception):
    """The message is for the user."""


@dataclass(frozen=True, slots=True)
class SpecPatch:
    """A JSON merge patch of a spec, except that the items of a list are merged by name if they have one.

    A template, task or step that a spec lacks is added only if the patch says what it runs. Otherwise that part of the
    patch is for other specs, and is passed over.
    """

    patch: dict[str, Any]

    @property
    def targets(self) -> set[str]:
        """The templates and steps that it expects to find, as in "step b of template main"."""
        return set(_targets_in(self.patch, None))

    def targets_in(self, spec: Any) -> set[str]:
        return set(_targets_in(self.patch, spec)) if isinstance(spec, dict) else set()

    def applied_to(self, spec: Any) -> Any:
        return _merged(spec, self.patch, "")

    def applied_to_templates(self, spec: dict[str, Any]) -> Any:
        """For the WorkflowTemplate of a `templateRef`, of which only the templates count."""
        known = _by_name(spec.get("templates"))
        templates = [each for name, each in _by_name(self.patch.get("templates")).items() if name in known]
        return _merged(spec, {"templates": templates}, "") if templates else spec


def parse_patch(data: bytes, source: str) -> SpecPatch:
    """As for `kubectl patch`, the fields may be under `spec`."""
    try:
        values = [to_plain(value) for _, value in read_values(data, source)]
    except UnreadableFile as error:
        raise BadPatch(str(error)) from error
    if len(values) != 1 or not isinstance(patch := values[0], dict) or not patch:
        raise BadPatch(f"{source} must be one mapping of a spec's fields, such as {{retryStrategy: {{limit: 2}}}}")
    if "kind" in patch:
        raise BadPatch(f"{source} is a whole {patch['kind']}, which goes after --spec")
    if list(patch) == ["spec"] and isinstance(patch["spec"], dict):
        patch = patch["spec"]
    if "workflowTemplateRef" in patch:
        raise BadPatch(f"{source} cannot change workflowTemplateRef; give the Workflow and its template with --spec")
    if passed_over := decode_spec(_with_placeholders(patch)).changes:
        raise BadPatch(f"{source}: {passed_over[0]}".removesuffix(" is ignored"))
    templates = patch.get("templates", [])
    if not isinstance(templates, list) or len(_by_name(templates)) != len(templates):
        raise BadPatch(f"{source}: templates must be a list, in which each has a name of its own")
    return SpecPatch(patch)


def _with_placeholders(patch: Any) -> Any:
    """A misspelt field that is null would otherwise pass unnoticed."""
    if isinstance(patch, dict):
        return {key: {} if value is None else _with_placeholders(value) for key, value in patch.items()}
    return [_with_placeholders(each) for each in patch] if isinstance(patch, list) else patch


def _by_name(items: Any) -> dict[str, dict[str, Any]]:
    listed = items if isinstance(items, list) else []
    return {str(each["name"]): each for each in listed if isinstance(each, dict) and "name" in each}


def _is_named(items: Any) -> bool:
    return isinstance(items, list) and len(_by_name(items)) == len(items)


def _steps_of(template: dict[str, Any]) -> dict[str, dict[str, Any]]:
    dag, groups = template.get("dag"), template.get("steps")
    lists = [dag.get("tasks") if isinstance(dag, dict) else None, *(groups if isinstance(groups, list) else ())]
    return {name: step for each in lists for name, step in _by_name(each).items()}


def _is_whole(item: dict[str, Any], field: str) -> bool:
    """Whether it could stand as a new item of the list `field`."""
    if field in ("tasks", "steps"):
        return any(item.get(body) for body in _STEP_BODIES)
    if field != "templates":
        return True
    if steps := _steps_of(item):
        return all(_is_whole(step, "steps") for step in steps.values())
    container = item.get("container") or item.get("script")
    if isinstance(container, dict):
        return "image" in container and ("script" not in item or "source" in container)
    return any(item.get(body) is not None for body in _TEMPLATE_BODIES)


def _targets_in(patch: dict[str, Any], spec: dict[str, Any] | None) -> Iterator[str]:
    """With no spec, all of them."""
    known = _by_name(spec.get("templates")) if spec is not None else {}
    for name, template in _by_name(patch.get("templates")).items():
        if _is_whole(template, "templates") or (spec is not None and name not in known):
            continue
        yield f"template {name}"
        for step_name, step in _steps_of(template).items():
            if not _is_whole(step, "steps") and (spec is None or step_name in _steps_of(known[name])):
                yield f"step {step_name} of template {name}"


def _merged(value: Any, patch: Any, field: str) -> Any:
    if isinstance(patch, dict):
        result = dict(value) if isinstance(value, dict) else {}
        for key, each in patch.items():
            if each is None:
                result.pop(key, None)
            else:
                result[key] = _merged(result.get(key), each, key)
        return result
    if not (patch and isinstance(patch, list)):
        return patch
    if field == "steps" and isinstance(value, list) and all(map(_is_named, [*value, *patch])):
        return _merged_steps(value, patch)
    if _is_named(patch) and _is_named(value := value or []):
        old, new = _by_name(value), _by_name(patch)
        kept = (_merged(item, new[name], "") if name in new else item for name, item in old.items())
        added = (_merged({}, item, "") for name, item in new.items() if name not in old and _is_whole(item, field))
        return [*kept, *added]
    return patch


def _merged_steps(groups: list[list[Any]], patch: list[list[Any]]) -> list[list[Any]]:
    """A step is found in whichever group it is. New ones run after all the others, in the patch's groups."""
    old, new = _steps_of({"steps": groups}), _steps_of({"steps": patch})
    kept = [[_merged(step, new.get(str(step["name"]), {}), "") for step in group] for group in groups]
    added = ([step for step in group if str(step["name"]) not in old and _is_whole(step, "steps")] for group in patch)
    return [*kept, *filter(None, added)]
