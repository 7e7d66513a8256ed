"""`workflowDefaults`: what lies beneath every workflow, and whether any workflow could run on top of it."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from tiphys.controller.documents.findings import Severity
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.engine.decide import Engine
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.check import check_workflow
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.events.workflow import Entry
from tiphys.controller.model.names import INSTANCE_LABEL
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.spec.merge import joined_spec, merged
from tiphys.controller.model.state.fold import fold
from tiphys.controller.service.admission import admission

# A workflow can cure these, with templates and arguments of its own.
_FIXABLE_BY_WORKFLOW = (
    LintRule.UNKNOWN_TEMPLATE,
    LintRule.UNKNOWN_VARIABLE,
    LintRule.MISSING_ARGUMENT,
    LintRule.MISSING_INPUT,
)
_PROBE_METADATA = {"name": "probe", "namespace": "probe", "uid": "probe", "creationTimestamp": "2000-01-01T00:00:00Z"}
_PROBE = {"entrypoint": "probe", "templates": [{"name": "probe", "container": {"image": "probe"}}]}


class _DefaultMetadata(Struct, frozen=True):
    """Not an `ObjectMeta`: these are the only fields that a default may set, and any other is reported."""

    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    finalizers: tuple[str, ...] = ()


class WorkflowDefaults(Struct, frozen=True, rename="camel"):
    metadata: _DefaultMetadata = field(default_factory=_DefaultMetadata)
    spec: dict[str, Any] = field(default_factory=dict)
    api_version: str = ""
    kind: str = ""

    @property
    def fixed_labels(self) -> dict[str, str]:
        """Those without `{{...}}` variables, which are known before the workflow starts."""
        return _without_variables(self.metadata.labels)

    def beneath(self, own: dict[str, Any]) -> dict[str, Any]:
        """The spec for a Workflow with this metadata. It carries the labels and annotations that the Workflow lacks."""
        lacking = {
            part: missing
            for part, values in (("labels", self.metadata.labels), ("annotations", self.metadata.annotations))
            if (missing := {key: value for key, value in values.items() if key not in (own.get(part) or ())})
        }
        return merged({"workflowMetadata": lacking}, self.spec) if lacking else self.spec


def faults_in(defaults: WorkflowDefaults, instance: str) -> Iterator[str]:
    """Each starts with its field. Take only the first, since the later checks rely on the earlier."""
    if not (spec := defaults.beneath({})):
        return
    if spec.get("workflowTemplateRef"):
        yield "spec.workflowTemplateRef: is not supported as a default"
    # Merging would let the probe's fields hide malformed ones, and cannot be done on those.
    for attempt in (lambda: _PROBE | spec, lambda: joined_spec(spec, _PROBE)):
        for finding in check_workflow({"metadata": _PROBE_METADATA, "spec": attempt()}, Settings()):
            if finding.severity is Severity.ERROR and finding.rule not in _FIXABLE_BY_WORKFLOW:
                yield str(finding)
    wanted = spec.get("workflowMetadata") or {}
    if (wanted.get("labels") or {}).get(INSTANCE_LABEL, instance or None) != (instance or None):
        yield f"metadata: the label {INSTANCE_LABEL} would hand every workflow to another controller"
    if refusal := _refusal_of({part: _without_variables(wanted.get(part) or {}) for part in ("labels", "annotations")}):
        yield f"metadata: {refusal.removeprefix('workflowMetadata: ')}"


def _without_variables(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if OPEN not in f"{key}{value}"}


def _refusal_of(metadata: dict[str, Any]) -> str:
    """Labels are judged by the rules, and not at admission, since they may hold `{{...}}` variables."""
    admitted = admission({"metadata": _PROBE_METADATA, "spec": _PROBE | {"workflowMetadata": metadata}}, Settings())
    entries = [Entry(1, 0, admitted)]
    state = fold(entries)
    for _ in Engine(state).decide(admitted, entries):
        pass
    return state.message if state.phase is Phase.ERROR else ""
