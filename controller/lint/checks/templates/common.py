"""What must hold of each template on its own."""

from collections.abc import Callable, Iterator
from typing import Any

from tiphys.controller.documents.findings import Finding, Location, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.schema_check import is_empty
from tiphys.controller.documents.wording import quoted
from tiphys.controller.engine.core.errors import SpecError
from tiphys.controller.engine.spec.quantities import duration, integer
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import ARGO_BODIES, SpecIndex, TemplateSite, at
from tiphys.controller.lint.checks.names import NODE_NAME, check_global_name, check_names, check_parameter_names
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
_OF_A_POD: tuple[Location, ...] = (("daemon",), ("sidecars",), ("initContainers",))
_PARAMETERS, _ARTIFACTS = ("outputs", "parameters"), ("outputs", "artifacts")
# What Argo admits in each kind of template, and does nothing with.
_IDLE: dict[str, tuple[Location, ...]] = {
    **dict.fromkeys(("steps", "dag"), _OF_A_POD),
    **dict.fromkeys(("http", "data"), (_PARAMETERS, _ARTIFACTS)),
    "suspend": (*_OF_A_POD, _ARTIFACTS),
}
_NEED_KUBECTLS_POD = (("daemon",), ("initContainers",), _ARTIFACTS)
_OUTPUT_SOURCES = ("path", "jsonPath", "jqFilter", "parameter", "expression", "supplied")
_SOURCES_FOR = {
    **dict.fromkeys(("container", "script", "containerSet"), ("path",)),
    **dict.fromkeys(("steps", "dag"), ("parameter", "expression")),
    "resource": ("jsonPath", "jqFilter"),
}
_QUANTITY_ADVICE: dict[Callable[[str, str], int], str] = {
    integer: "write a whole number",
    duration: "write a duration such as 90s or 1h30m",
}


def check_templates(spec_index: SpecIndex) -> Iterator[Finding]:
    yield from check_names(((site.where, site.template.name) for site in spec_index.top), NODE_NAME)
    yield from _pod_resources(spec_index.spec.pod_resources, spec_index.where)
    for site in spec_index.sites:
        template = site.template
        yield from check_parameter_names(template.inputs.parameters, (*site.where, "inputs"))
        yield from check_parameter_names(template.outputs.parameters, (*site.where, "outputs"))
        if not site.body:
            yield _bad_body(site)
            continue
        yield from _misplaced_fields(site)
        yield from _time_limits(spec_index, site)
        yield from _pod_resources(template.pod_resources, site.where)
        yield from _idle_fields(spec_index, site)
        for index, output in enumerate(template.outputs.parameters):
            yield from _output(spec_index, site, output, (*site.where, "outputs", "parameters", index))


def check_quantity(
    spec_index: SpecIndex, read: Callable[[str, str], int], text: str | None, where: Location
) -> Iterator[Finding]:
    """With the engine's own reader, unless a tag hides the value."""
    if text and OPEN not in text:
        try:
            read(text, "it")
        except SpecError as error:
            yield spec_index.fault(LintRule.INVALID_VALUE, where, str(error)[:300], _QUANTITY_ADVICE[read])


def _bad_body(site: TemplateSite) -> Finding:
    if site.bodies:
        return Finding(LintRule.TEMPLATE_BODY, site.where, f"the template has {' and '.join(site.bodies)}", "keep only one")
    return Finding(LintRule.TEMPLATE_BODY, site.where, "the template has no body", f"add one of {', '.join(BODIES)}")


def _misplaced_fields(site: TemplateSite) -> Iterator[Finding]:
    """Only what the template itself says: a default that does not apply to it is passed over."""
    for field, bodies in _ONLY_FOR.items():
        if site.body not in bodies and not is_empty(site.written.get(field)):
            home = "a steps or dag template" if field == "parallelism" else "the templates that run pods"
            message = f"{field} is not valid in a {site.body} template"
            yield Finding(LintRule.MISPLACED_FIELD, (*site.where, field), message, f"move it to {home}")


def _idle_fields(spec_index: SpecIndex, site: TemplateSite) -> Iterator[Finding]:
    is_resource = site.body == "resource"
    for path in _NEED_KUBECTLS_POD if is_resource else _IDLE.get(site.body, ()):
        if at(site.written, path):
            where, field = (*site.where, *path), ".".join(map(str, path))
            if is_resource:
                message = f"{field} in a resource template is not supported by Tiphys, which runs no pod for it"
                yield spec_index.fault(LintRule.UNSUPPORTED, where, message, "move it to a step of its own")
            else:
                yield warning(LintRule.NO_EFFECT, where, f"{field} does nothing in a {site.body} template", "remove it")


def _time_limits(spec_index: SpecIndex, site: TemplateSite) -> Iterator[Finding]:
    template, where = site.template, site.where
    if template.suspend:
        yield from check_quantity(spec_index, duration, template.suspend.duration, (*where, "suspend", "duration"))
    if not site.is_leaf:
        return
    if template.timeout.isdecimal() and site.written.get("timeout"):
        yield Finding(LintRule.INVALID_VALUE, (*where, "timeout"), "a timeout needs a unit", f"write {template.timeout}s")
    yield from check_quantity(spec_index, duration, template.timeout, (*where, "timeout"))
    yield from check_quantity(spec_index, duration, template.pending_timeout, (*where, "pendingTimeout"))
    seconds = template.active_deadline_seconds
    if seconds is not None and OPEN not in seconds and not seconds.removeprefix("+").isdecimal():
        message = f"{quoted(seconds)} is not a positive whole number"
        yield Finding(LintRule.INVALID_VALUE, (*where, "activeDeadlineSeconds"), message, "write a number of seconds")


def _pod_resources(resources: dict[str, Any] | None, owner: Location) -> Iterator[Finding]:
    if not resources:
        return
    refused: list[Location] = [("claims",)] if resources.get("claims") else []
    for side in ("limits", "requests"):
        names = (name for name in resources.get(side, ()) if not name.startswith("hugepages-"))
        refused += [(side, name) for name in names if name not in ("cpu", "memory")]
    for path in refused:
        message = "a whole pod can only be given cpu, memory and hugepages-*"
        yield Finding(LintRule.INVALID_VALUE, (*owner, "podResources", *path), message, "move it to the container's resources")


def _output(spec_index: SpecIndex, site: TemplateSite, output: Parameter, where: Location) -> Iterator[Finding]:
    yield from check_global_name(output.global_name, where)
    if at(spec_index.document, where) is None:  # It is inherited, and Argo does not look at those.
        return
    if (output.value is None) == (output.value_from is None):
        yield Finding(LintRule.OUTPUT_SOURCE, where, "an output needs either value or valueFrom", "give exactly one of them")
    elif output.value_from:
        written, wanted = spec_index.mapping_at((*where, "valueFrom")), _SOURCES_FOR.get(site.body, _OUTPUT_SOURCES)
        given = [source for source in _OUTPUT_SOURCES if written.get(source) not in (None, "")]
        if len(given) != 1 or given[0] not in wanted:
            message = f"a {site.body} template's output cannot come from {' and '.join(given) or 'nowhere'}"
            yield Finding(LintRule.OUTPUT_SOURCE, (*where, "valueFrom"), message, f"give only {' or '.join(wanted)}")
