"""The containers of a template's pod: its own, a set's members, sidecars and init containers, with their mounts."""

import graphlib
from collections.abc import Iterator

from tiphys.controller.documents.findings import Finding, Location, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.wording import nearest, quoted
from tiphys.controller.engine.spec.quantities import duration, integer
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import SpecIndex, TemplateSite, at
from tiphys.controller.lint.checks.names import NODE_NAME, check_names
from tiphys.controller.lint.checks.templates.common import check_quantity
from tiphys.controller.model.pods import MAIN, WAIT
from tiphys.controller.model.spec.base import Kubernetes
from tiphys.controller.model.spec.template_bodies import ContainerSet

Placed = list[tuple[Location, Kubernetes]]

_RESERVED = (WAIT, "supervisor")
_RESERVED_PREFIX = "artifact-plugin-"


def check_containers(spec_index: SpecIndex) -> Iterator[Finding]:
    for site in spec_index.sites:
        template, where = site.template, (*site.where, site.body)
        if site.body in ("container", "script"):
            main = template.container or template.script or {}
            own = [(where, main | {"name": MAIN})]
            yield from _main(site, main, where)
        elif site.body == "containerSet" and (group := template.container_set):
            own = _placed(group.containers, (*where, "containers"))
            yield from _set(spec_index, site, group, own)
            yield from _volumes(spec_index, site, _placed(group.volume_mounts, (*where, "volumeMounts")))
        else:
            continue
        sidecars = _placed(template.sidecars, (*site.where, "sidecars"))
        others = [*sidecars, *_placed(template.init_containers, (*site.where, "initContainers"))]
        yield from _reserved_names([*own, *sidecars])
        yield from _others(spec_index, site, own, others)
        yield from _volumes(spec_index, site, [mount for each in [*own, *others] for mount in _mounts(*each)])


def _placed(items: list[Kubernetes], where: Location) -> Placed:
    return [((*where, index), item) for index, item in enumerate(items)]


def _mounts(where: Location, container: Kubernetes) -> Placed:
    return _placed(container.get("volumeMounts") or [], (*where, "volumeMounts"))


def _main(site: TemplateSite, container: Kubernetes, where: Location) -> Iterator[Finding]:
    if not container.get("image"):
        fix = "name one here or in templateDefaults"
        yield Finding(LintRule.MISSING_FIELD, (*where, "image"), "an image is required", fix)
    if site.body == "container":
        inputs = enumerate(site.template.inputs.artifacts)
        loaded = [((*site.where, "inputs", "artifacts", i, "path"), each.path) for i, each in inputs if each.path]
        yield from _distinct_paths([*_mount_paths(_mounts(where, container)), *loaded])


def _mount_paths(mounts: Placed) -> list[tuple[Location, str]]:
    return [((*where, "mountPath"), mount.get("mountPath", "")) for where, mount in mounts]


def _distinct_paths(paths: list[tuple[Location, str]]) -> Iterator[Finding]:
    seen = set[str]()
    for where, path in paths:
        if path in seen:
            yield Finding(LintRule.DUPLICATE_MOUNT, where, f"{quoted(path)} is already mounted", "use another path")
        seen.add(path)


def _set(spec_index: SpecIndex, site: TemplateSite, group: ContainerSet, members: Placed) -> Iterator[Finding]:
    template, where = site.template, (*site.where, "containerSet")
    names = [(place, member.get("name", "")) for place, member in members]
    if not members:
        yield Finding(LintRule.MISSING_FIELD, (*where, "containers"), "a set needs a container", "add one")
    yield from check_names(names, NODE_NAME, tags_allowed=True)
    yield from _distinct_paths(_mount_paths(_placed(group.volume_mounts, (*where, "volumeMounts"))))
    if retries := group.retry_strategy:
        yield from check_quantity(spec_index, integer, retries.retries, (*where, "retryStrategy", "retries"))
        yield from check_quantity(spec_index, duration, retries.duration, (*where, "retryStrategy", "duration"))
    if any(OPEN in name for _, name in names):
        return
    yield from _order(members, (*where, "containers"))
    exchanges = template.inputs.artifacts or template.outputs.parameters or template.outputs.artifacts
    if exchanges and members and all(name != MAIN for _, name in names):
        message = "a set with input artifacts or outputs needs a container named 'main'"
        yield Finding(LintRule.MISSING_FIELD, (*where, "containers"), message, "rename the one that reads or writes them")


def _order(members: Placed, where: Location) -> Iterator[Finding]:
    graph = {member.get("name", ""): member.get("dependencies") or [] for _, member in members}
    for place, member in members:
        for name in member.get("dependencies") or ():
            if name not in graph and OPEN not in name:
                fix = nearest(name, graph, "name a container of this set")
                yield Finding(
                    LintRule.UNKNOWN_TASK, (*place, "dependencies"), f"dependency {quoted(name)} is not defined", fix
                )
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield Finding(LintRule.CYCLE, where, f"dependency cycle: {' -> '.join(error.args[1][:12])}", "remove one dependency")


def _reserved_names(containers: Placed) -> Iterator[Finding]:
    for where, container in containers:
        if (name := container.get("name", "")) in _RESERVED or name.startswith(_RESERVED_PREFIX):
            yield Finding(LintRule.INVALID_NAME, (*where, "name"), f"{quoted(name)} is reserved for a helper", "rename it")


def _others(spec_index: SpecIndex, site: TemplateSite, own: Placed, others: Placed) -> Iterator[Finding]:
    """Sidecars and init containers. A patch may give one its image."""
    seen = {container.get("name") for _, container in own}
    is_patched = (
        site.template.pod_spec_patch or spec_index.host.spec.pod_spec_patch or spec_index.host.is_workflow_template
    )
    for where, container in others:
        if not (name := container.get("name")):
            report = Finding if "initContainers" in where[-2:] else spec_index.fault
            yield report(LintRule.MISSING_FIELD, (*where, "name"), "a name is required", "give it a name")
        elif name in seen:
            yield spec_index.fault(LintRule.DUPLICATE_NAME, (*where, "name"), f"the name {quoted(name)} is taken", "rename it")
        if not (container.get("image") or is_patched):
            yield spec_index.fault(LintRule.MISSING_FIELD, (*where, "image"), "an image is required", "name one")
        seen.add(name)


def _volumes(spec_index: SpecIndex, site: TemplateSite, mounts: Placed) -> Iterator[Finding]:
    if not mounts or spec_index.is_workflow_template or not site.reachable:
        return
    volumes = {volume.get("name", "") for volume in [*spec_index.spec.volumes, *site.template.volumes]}
    volumes |= {at(claim, ("metadata", "name")) or "" for claim in spec_index.spec.volume_claim_templates}
    for where, mount in mounts if not any(OPEN in name for name in volumes) else ():
        if (name := mount.get("name", "")) not in volumes and OPEN not in name:
            message = f"there is no volume {quoted(name)}, so the step will end in Error"
            fix = nearest(name, volumes, "add it to the workflow's or the template's volumes")
            yield warning(LintRule.UNKNOWN_VOLUME, (*where, "name"), message, fix)
