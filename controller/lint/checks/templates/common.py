"""Checks what templates of every type have: a name, one body, timeouts, outputs, and only fields that apply."""

from collections.abc import Iterator
from typing import Any

from tiphys.controller.documents.findings import FieldPath, Finding, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.messages import quoted
from tiphys.controller.documents.schema_check import is_empty
from tiphys.controller.engine.spec.quantities import duration
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import ARGO_BODIES, SpecIndex, TemplateSite, value_at
from tiphys.controller.lint.checks.names import NODE_NAME, check_global_name, check_names, check_parameter_names
from tiphys.controller.lint.checks.quantities import check_quantity
from tiphys.controller.model.spec.workflow import BODIES, Parameter

_LEAVES = tuple(body for body in ARGO_BODIES if body not in ("steps", "dag", "suspend"))
_ONLY_FOR = {
    "timeout": _LEAVES,
    "pendingTimeout": _LEAVES,
    "activeDeadlineSeconds": (*_LEAVES, "suspend"),
    "resourceClaims": ("container", "script", "resource", "containerSet", "data"),
    "podResources": tuple(body for body in ARGO_BODIES if body not in ("http", "plugin")),
    "parallelism": ("steps", "dag"),
}
_POD_FIELDS: tuple[FieldPath, ...] = (("daemon",), ("sidecars",), ("initContainers",))
_PARAMETERS = ("outputs", "parameters")
_ARTIFACTS = ("outputs", "artifacts")
# What Argo admits in each kind of template, and does nothing with.
_IGNORED_FIELDS: dict[str, tuple[FieldPath, ...]] = {
    **dict.fromkeys(("steps", "dag"), _POD_FIELDS),
    **dict.fromkeys(("http", "data"), (_PARAMETERS, _ARTIFACTS)),
    "suspend": (*_POD_FIELDS, _ARTIFACTS),
}
_UNSUPPORTED_IN_RESOURCE = (("daemon",), ("initContainers",), _ARTIFACTS)
_OUTPUT_SOURCES = ("path", "jsonPath", "jqFilter", "parameter", "expression", "supplied")
_SOURCES_FOR = {
    **dict.fromkeys(("container", "script", "containerSet"), ("path",)),
    **dict.fromkeys(("steps", "dag"), ("parameter", "expression")),
    "resource": ("jsonPath", "jqFilter"),
}


def check_templates(spec_index: SpecIndex) -> Iterator[Finding]:
    yield from check_names(((site.where, site.template.name) for site in spec_index.top_level_sites), NODE_NAME)
    yield from _check_pod_resources(spec_index.spec.pod_resources, spec_index.where)
    for site in spec_index.sites:
        template = site.template
        yield from check_parameter_names(template.inputs.parameters, (*site.where, "inputs"))
        yield from check_parameter_names(template.outputs.parameters, (*site.where, "outputs"))
        if not site.body:
            yield _body_error(site)
            continue
        yield from _check_misplaced_fields(site)
        yield from _check_time_limits(spec_index, site)
        yield from _check_pod_resources(template.pod_resources, site.where)
        yield from _check_ignored_fields(spec_index, site)
        for index, output in enumerate(template.outputs.parameters):
            yield from _check_output(spec_index, site, output, (*site.where, "outputs", "parameters", index))


def _body_error(site: TemplateSite) -> Finding:
    if site.bodies:
        message = f"the template has {' and '.join(site.bodies)}"
        return Finding(LintRule.TEMPLATE_BODY, site.where, message, "keep only one")
    return Finding(LintRule.TEMPLATE_BODY, site.where, "the template has no body", f"add one of {', '.join(BODIES)}")


def _check_misplaced_fields(site: TemplateSite) -> Iterator[Finding]:
    """Only what the template itself says: a default that does not apply to it is ignored."""
    for field, bodies in _ONLY_FOR.items():
        if site.body not in bodies and not is_empty(site.written.get(field)):
            home = "a steps or dag template" if field == "parallelism" else "the templates that run pods"
            message = f"{field} is not valid in a {site.body} template"
            yield Finding(LintRule.MISPLACED_FIELD, (*site.where, field), message, f"move it to {home}")


def _check_ignored_fields(spec_index: SpecIndex, site: TemplateSite) -> Iterator[Finding]:
    is_resource = site.body == "resource"
    for path in _UNSUPPORTED_IN_RESOURCE if is_resource else _IGNORED_FIELDS.get(site.body, ()):
        if value_at(site.written, path):
            where = (*site.where, *path)
            field = ".".join(map(str, path))
            if is_resource:
                message = f"{field} in a resource template is not supported by Tiphys, which runs no pod for it"
                fix = "move it to a step of its own"
                yield spec_index.refusal_if_reachable(LintRule.UNSUPPORTED, where, message, fix)
            else:
                yield warning(LintRule.NO_EFFECT, where, f"{field} does nothing in a {site.body} template", "remove it")


def _check_time_limits(spec_index: SpecIndex, site: TemplateSite) -> Iterator[Finding]:
    template = site.template
    where = site.where
    if template.suspend:
        yield from check_quantity(spec_index, duration, template.suspend.duration, (*where, "suspend", "duration"))
    if not site.is_leaf:
        return
    if template.timeout.isdecimal() and site.written.get("timeout"):
        fix = f"write {template.timeout}s"
        yield Finding(LintRule.INVALID_VALUE, (*where, "timeout"), "a timeout needs a unit", fix)
    yield from check_quantity(spec_index, duration, template.timeout, (*where, "timeout"))
    yield from check_quantity(spec_index, duration, template.pending_timeout, (*where, "pendingTimeout"))
    seconds = template.active_deadline_seconds
    if seconds is not None and OPEN not in seconds and not seconds.removeprefix("+").isdecimal():
        message = f"{quoted(seconds)} is not a positive whole number"
        report = Finding if "activeDeadlineSeconds" in site.written else spec_index.error_if_reachable
        yield report(LintRule.INVALID_VALUE, (*where, "activeDeadlineSeconds"), message, "write a number of seconds")


def _check_pod_resources(resources: dict[str, Any] | None, owner: FieldPath) -> Iterator[Finding]:
    if not resources:
        return
    refused: list[FieldPath] = [("claims",)] if resources.get("claims") else []
    for side in ("limits", "requests"):
        names = (name for name in resources.get(side, ()) if not name.startswith("hugepages-"))
        refused += [(side, name) for name in names if name not in ("cpu", "memory")]
    for path in refused:
        message = "a whole pod can only be given cpu, memory and hugepages-*"
        fix = "move it to the container's resources"
        yield Finding(LintRule.INVALID_VALUE, (*owner, "podResources", *path), message, fix)


def _check_output(spec_index: SpecIndex, site: TemplateSite, output: Parameter, where: FieldPath) -> Iterator[Finding]:
    yield from check_global_name(output.global_name, where)
    if value_at(spec_index.document, where) is None:  # It is inherited, and Argo does not look at those.
        return
    if (output.value is None) == (output.value_from is None):
        message = "an output needs either value or valueFrom"
        yield Finding(LintRule.OUTPUT_SOURCE, where, message, "give exactly one of them")
    elif output.value_from:
        written = spec_index.mapping_at((*where, "valueFrom"))
        wanted = _SOURCES_FOR.get(site.body, _OUTPUT_SOURCES)
        given = [source for source in _OUTPUT_SOURCES if written.get(source) not in (None, "")]
        if len(given) != 1 or given[0] not in wanted:
            message = f"a {site.body} template's output cannot come from {' and '.join(given) or 'nowhere'}"
            yield Finding(LintRule.OUTPUT_SOURCE, (*where, "valueFrom"), message, f"give only {' or '.join(wanted)}")
