"""`workflowRestrictions` for the pod that deletes a Workflow's artifacts.

That pod is described by the artifacts of the Workflow's nodes, which may come from a status that its author wrote.
"""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import re2

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.objects import WorkflowObject
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.guards.workflow_restrictions import ARTIFACT_GC_POD, violation_by, violation_in
from tiphys.controller.kube.references.workflow_templates import read_referenced_templates
from tiphys.controller.kube.status.parse import depth_checked
from tiphys.controller.lint.analysis.template_refs import workflow_template_ref_of
from tiphys.controller.model.artifacts import Artifact
from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.isolation.replay import GuardedReplay, Unreplayable
from tiphys.controller.service.runtime import RetryableError, TerminalError

_VARIABLE = re.compile(r"\{\{.*?\}\}")
_VARIABLE_VALUE = r"[-\w./:@]*"  # Nothing that could add a field to a patch.


def check_against_run(config_watcher: ConfigWatcher, state: State, due: Sequence[Artifact]) -> None:
    """Raises `TerminalError` unless the templates that the workflow runs describe the same pod."""
    if _is_restricted(config_watcher, due):
        _check(due, _templates_of(state))


async def check_gc_pods(
    api: Api, log: GuardedReplay, config_watcher: ConfigWatcher, seen: WorkflowObject, due: Sequence[Artifact]
) -> None:
    """Likewise for a Workflow that is being deleted. The log may lack it, so its templates of today count too."""
    if not _is_restricted(config_watcher, due):
        return
    spec = depth_checked(msgspec.json.decode(seen.spec))
    defaults = config_watcher.now.workflow_defaults.spec
    reference = {"workflowTemplateRef": spec["workflowTemplateRef"]} if workflow_template_ref_of(spec) else {}
    approved = [
        defaults,
        *(await read_referenced_templates(api, seen.metadata["namespace"], reference, defaults=defaults)).values(),
    ]
    with contextlib.suppress(Unreplayable):
        if state := await log.state_of(seen.metadata["uid"]):
            written = state.workflow.written or state.workflow.spec
            if not violation_in(written, config_watcher.environment.also_overridable):
                approved += _templates_of(state)
    _check(due, approved)


def _is_restricted(config_watcher: ConfigWatcher, due: Sequence[Artifact]) -> bool:
    mode = config_watcher.now.workflow_restrictions.template_referencing
    shapes_pod = any(_pod_settings([*due]))
    if shapes_pod and not mode and "workflowRestrictions" in config_watcher.unreadable:
        raise RetryableError("the ConfigMap's workflowRestrictions cannot be read")
    return shapes_pod and bool(mode)


def _check(due: Sequence[Artifact], approved: list[Any]) -> None:
    wanted = set(_pod_settings([*due]))
    for field, text in set(_pod_settings(approved)):
        pattern = re2.compile(_VARIABLE_VALUE.join(map(re2.escape, _VARIABLE.split(text))))
        wanted = {each for each in wanted if each[0] != field or not pattern.fullmatch(each[1])}
    if wanted:
        raise TerminalError(violation_by({f"artifactGC.{field}" for field, _ in wanted}, ()))


def _templates_of(state: State) -> list[Any]:
    """Not its arguments, since one may be an artifact with an `artifactGC` of its submitter's choosing."""
    spec = state.workflow.spec
    return [{key: spec.get(key) for key in ("artifactGC", "templates", "templateDefaults")}, state.workflow_templates]


def _pod_settings(parts: list[Any]) -> Iterator[tuple[str, str]]:
    """Each field, and each label and annotation, that an `artifactGC` anywhere in these gives its pod."""
    pending = [*parts]
    while pending:
        if isinstance(part := pending.pop(), list):
            pending += part
        elif isinstance(part, dict):
            pending += part.values()
            if isinstance(policy := part.get("artifactGC"), dict):
                yield from ((field, text) for field in ARTIFACT_GC_POD for text in _leaves(policy.get(field)))


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            leaves = [""] if inner == "" else _leaves(inner)
            yield from (f"{key}={leaf}" for leaf in leaves)
    elif value is not None and value != "":
        yield str(value)
