"""Finding, before anything runs, the fields that a local run cannot honour.

What a `{{...}}` variable hides is refused later, when its step starts.
"""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from tiphys.controller.engine.spec.template_defaults import with_defaults
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.local.steps import pod_fields
from tiphys.controller.local.steps.plan import require_no_secrets
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.service.admission import FINDINGS_KEPT
from tiphys.controller.service.runtime import TerminalError

Plain = dict[str, Any]

_TEMPLATE_CONTAINER_FIELDS = pod_fields.CONTAINER_FIELDS | {"source", "dependencies"}
_VARIABLE = re.compile(r"\{\{.*?\}\}")


def with_unsupported_errors(workflow: WorkflowAdmitted) -> WorkflowAdmitted:
    """The workflow with an error for each template that cannot run locally, so that it fails at once."""
    if workflow.errors:
        return workflow
    return replace(workflow, errors=tuple(dict.fromkeys(_errors(workflow)))[:FINDINGS_KEPT])


def _errors(workflow: WorkflowAdmitted) -> Iterator[str]:
    spec = with_defaults(workflow.spec)
    referenced = [
        template
        for workflow_template in workflow.workflow_templates.values()
        for template in workflow_template["templates"]
    ]
    try:
        _check_spec(spec)
    except TerminalError as refusal:
        yield str(refusal)
        return
    for template in [*_reachable_templates(spec), *referenced]:
        try:
            for part in (template, *(each["inline"] for each in _calls(template) if each.get("inline"))):
                _check_template(part, spec)
        except TerminalError as refusal:
            yield f"templates.{template.get('name')}: {refusal}"


def _check_spec(spec: Plain) -> None:
    if refused := [field for field in ("volumeClaimTemplates", "hostAliases", "dnsConfig") if spec.get(field)]:
        raise pod_fields.cannot_honour(", ".join(refused))
    _check_patch(spec)
    require_no_secrets(spec.get("arguments"))


def _check_template(template: Plain, spec: Plain) -> None:
    group = template.get("containerSet") or {}
    containers = [template[field] for field in ("container", "script") if template.get(field)]
    containers += [*_listed(group, "containers"), *_listed(template, "sidecars"), *_listed(template, "initContainers")]
    for container in containers:
        pod_fields.require_only(_TEMPLATE_CONTAINER_FIELDS, container)
        if not container.get("command"):
            raise TerminalError(pod_fields.NO_COMMAND)
        for variable in _listed(container, "env"):
            sources = variable.get("valueFrom")
            if isinstance(sources, dict) and (others := sorted(sources.keys() - {"fieldRef", "configMapKeyRef"})):
                raise pod_fields.cannot_honour(f"{others[0]} in env {variable.get('name')}")
    if template.get("hostAliases"):
        raise pod_fields.cannot_honour("hostAliases")
    mounts = [mount for each in (group, *containers) for mount in _listed(each, "volumeMounts")]
    volumes = {str(each.get("name")): each for each in (*_listed(spec, "volumes"), *_listed(template, "volumes"))}
    if OPEN not in repr([mounts, list(volumes)]):
        pod_fields.empty_dir_paths(mounts, volumes.values())
    _check_patch(template)
    require_no_secrets(template)


def _check_patch(owner: Plain) -> None:
    patch = owner.get("podSpecPatch") or ""
    try:
        pod_fields.require_ignorable_patch(_VARIABLE.sub("{}", patch))
    except TerminalError as refusal:
        if not (refusal.__cause__ and OPEN in patch):  # It may be readable once its variables are replaced.
            raise


def _reachable_templates(spec: Plain) -> Iterator[Plain]:
    """The templates that the entrypoint, the exit handler and the hooks can reach."""
    unseen = {template.get("name"): template for template in _listed(spec, "templates")}
    callers = [spec, *_calls({"hooks": spec.get("hooks")})]
    while callers:
        caller = callers.pop()
        for name in map(caller.get, ("entrypoint", "template", "onExit")):
            if name and (template := unseen.pop(name, None)):
                callers += _calls(template)
                yield template


def _calls(part: Plain) -> list[Plain]:
    """Its steps, tasks and hooks, and all of theirs."""
    groups = [each if isinstance(each, list) else [each] for each in part.get("steps") or ()]
    calls = [*(step for group in groups for step in group), *_listed(part.get("dag") or {}, "tasks")]
    calls = [call for call in (*calls, *(part.get("hooks") or {}).values()) if call]
    return calls + [inner for call in calls for each in (call, call.get("inline") or {}) for inner in _calls(each)]


def _listed(part: Plain, field: str) -> list[Plain]:
    entries = part.get(field)
    return [each for each in entries if isinstance(each, dict)] if isinstance(entries, list) else []
