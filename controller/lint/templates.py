"""What must hold of each template on its own."""

from collections.abc import Callable, Iterator
from typing import Any

from controller.engine.errors import SpecError
from controller.engine.quantities import duration, integer
from controller.expressions.tags import OPEN
from controller.lint.findings import Finding, Location, warning
from controller.lint.naming import NODE_NAME, PARAMETER_NAME, check_names, check_parameter_names
from controller.lint.outline import ARGO_BODIES, Outline, Site, at
from controller.lint.shapes import is_empty
from controller.lint.wording import nearest, quoted
from controller.model.spec import BODIES, Parameter

_LEAVES = tuple(body for body in ARGO_BODIES if body not in ("steps", "dag", "suspend"))
_ONLY_FOR = {
    "timeout": _LEAVES,
    "pendingTimeout": _LEAVES,
    "activeDeadlineSeconds": (*_LEAVES, "suspend"),
    "resourceClaims": ("container", "script", "resource", "containerSet", "data"),
    "parallelism": ("steps", "dag"),
}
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


def check_templates(outline: Outline) -> Iterator[Finding]:
    yield from check_names(((site.where, site.template.name) for site in outline.top), NODE_NAME)
    yield from _pod_resources(outline.spec.pod_resources, outline.where)
    for site in outline.sites:
        template = site.template
        yield from check_parameter_names(template.inputs.parameters, (*site.where, "inputs"))
        yield from check_parameter_names(template.outputs.parameters, (*site.where, "outputs"))
        if not site.body:
            yield _bad_body(site)
            continue
        yield from _misplaced_fields(site)
        yield from _time_limits(outline, site)
        yield from _pod_resources(template.pod_resources, site.where)
        if site.body in ("container", "script"):
            yield from _container(outline, site)
        for index, output in enumerate(template.outputs.parameters):
            yield from _output(outline, site, output, (*site.where, "outputs", "parameters", index))


def check_quantity(
    outline: Outline, read: Callable[[str, str], int], text: str | None, where: Location
) -> Iterator[Finding]:
    """With the engine's own reader, unless a tag hides the value."""
    if text and OPEN not in text:
        try:
            read(text, "it")
        except SpecError as error:
            yield outline.fault("invalid-value", where, str(error)[:300], _QUANTITY_ADVICE[read])


def _bad_body(site: Site) -> Finding:
    if site.bodies:
        return Finding("template-body", site.where, f"the template has {' and '.join(site.bodies)}", "keep only one")
    return Finding("template-body", site.where, "the template has no body", f"add one of {', '.join(BODIES)}")


def _misplaced_fields(site: Site) -> Iterator[Finding]:
    """Only what the template itself says: a default that does not apply to it is passed over."""
    for field, bodies in _ONLY_FOR.items():
        if site.body not in bodies and not is_empty(site.written.get(field)):
            home = "a steps or dag template" if field == "parallelism" else "the templates that run pods"
            message = f"{field} is not valid in a {site.body} template"
            yield Finding("misplaced-field", (*site.where, field), message, f"move it to {home}")


def _time_limits(outline: Outline, site: Site) -> Iterator[Finding]:
    template, where = site.template, site.where
    if template.suspend:
        yield from check_quantity(outline, duration, template.suspend.duration, (*where, "suspend", "duration"))
    if not site.is_leaf:
        return
    if template.timeout.isdecimal() and site.written.get("timeout"):
        yield Finding("invalid-value", (*where, "timeout"), "a timeout needs a unit", f"write {template.timeout}s")
    yield from check_quantity(outline, duration, template.timeout, (*where, "timeout"))
    yield from check_quantity(outline, duration, template.pending_timeout, (*where, "pendingTimeout"))
    seconds = template.active_deadline_seconds
    if seconds is not None and OPEN not in seconds and not seconds.removeprefix("+").isdecimal():
        message = f"{quoted(seconds)} is not a positive whole number"
        yield Finding("invalid-value", (*where, "activeDeadlineSeconds"), message, "write a number of seconds")


def _pod_resources(resources: dict[str, Any] | None, owner: Location) -> Iterator[Finding]:
    if not resources:
        return
    refused: list[Location] = [("claims",)] if resources.get("claims") else []
    for side in ("limits", "requests"):
        names = (name for name in resources.get(side, ()) if not name.startswith("hugepages-"))
        refused += [(side, name) for name in names if name not in ("cpu", "memory")]
    for path in refused:
        message = "a whole pod can only be given cpu, memory and hugepages-*"
        yield Finding("invalid-value", (*owner, "podResources", *path), message, "move it to the container's resources")


def _container(outline: Outline, site: Site) -> Iterator[Finding]:
    container, where = site.template.container or site.template.script or {}, (*site.where, site.body)
    if not container.get("image"):
        yield Finding(
            "missing-field", (*where, "image"), "an image is required", "name one here or in templateDefaults"
        )
    if not (mounts := container.get("volumeMounts")):
        return
    claims = outline.written.get("volumeClaimTemplates") or outline.is_library
    volumes = {volume.get("name", "") for volume in [*outline.spec.volumes, *site.template.volumes]}
    all_known = not claims and not any(OPEN in name for name in volumes)
    paths = set[str]()
    for index, mount in enumerate(mounts):
        path, name = mount.get("mountPath", ""), mount.get("name", "")
        if path in paths and site.body == "container":
            message = f"{quoted(path)} is already mounted"
            yield Finding("duplicate-mount", (*where, "volumeMounts", index, "mountPath"), message, "use another path")
        paths.add(path)
        if all_known and site.reachable and name not in volumes and OPEN not in name:
            message = f"there is no volume {quoted(name)}, so the step will end in Error"
            fix = nearest(name, volumes, "add it to the workflow's or the template's volumes")
            yield warning("unknown-volume", (*where, "volumeMounts", index, "name"), message, fix)


def _output(outline: Outline, site: Site, output: Parameter, where: Location) -> Iterator[Finding]:
    name = output.global_name
    if name and OPEN not in name and not PARAMETER_NAME.pattern.fullmatch(name):
        yield Finding("invalid-name", (*where, "globalName"), f"{quoted(name)} is invalid", PARAMETER_NAME.advice)
    if at(outline.document, where) is None:  # It is inherited, and Argo does not look at those.
        return
    if (output.value is None) == (output.value_from is None):
        yield Finding("output-source", where, "an output needs either value or valueFrom", "give exactly one of them")
    elif output.value_from:
        written, wanted = outline.mapping_at((*where, "valueFrom")), _SOURCES_FOR.get(site.body, _OUTPUT_SOURCES)
        given = [source for source in _OUTPUT_SOURCES if written.get(source) not in (None, "")]
        if len(given) != 1 or given[0] not in wanted:
            message = f"a {site.body} template's output cannot come from {' and '.join(given) or 'nowhere'}"
            yield Finding("output-source", (*where, "valueFrom"), message, f"give only {' or '.join(wanted)}")
