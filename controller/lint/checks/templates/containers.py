"""Checks a pod's containers and their mounts: the main one, a containerSet's, sidecars and init containers."""

import graphlib
from collections.abc import Iterator

from tiphys.controller.documents.findings import FieldPath, Finding, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.messages import did_you_mean, quoted
from tiphys.controller.engine.spec.quantities import duration, integer
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import SpecIndex, TemplateSite, value_at
from tiphys.controller.lint.checks.names import NODE_NAME, check_names
from tiphys.controller.lint.checks.quantities import check_quantity
from tiphys.controller.model.pods import MAIN, WAIT
from tiphys.controller.model.spec.base import Kubernetes
from tiphys.controller.model.spec.template_bodies import ContainerSet

WithPaths = list[tuple[FieldPath, Kubernetes]]

_RESERVED = (WAIT, "supervisor")
_RESERVED_PREFIX = "artifact-plugin-"


def check_containers(spec_index: SpecIndex) -> Iterator[Finding]:
    for site in spec_index.sites:
        template = site.template
        where = (*site.where, site.body)
        if site.body in ("container", "script"):
            main = template.container or template.script or {}
            own = [(where, main | {"name": MAIN})]
            yield from _check_main(site, main, where)
        elif site.body == "containerSet" and (container_set := template.container_set):
            own = _with_paths(container_set.containers, (*where, "containers"))
            yield from _check_container_set(spec_index, site, container_set, own)
            shared_mounts = _with_paths(container_set.volume_mounts, (*where, "volumeMounts"))
            yield from _check_volumes(spec_index, site, shared_mounts)
        else:
            continue
        sidecars = _with_paths(template.sidecars, (*site.where, "sidecars"))
        others = [*sidecars, *_with_paths(template.init_containers, (*site.where, "initContainers"))]
        yield from _check_reserved_names([*own, *sidecars])
        yield from _check_sidecars_and_init(spec_index, site, own, others)
        yield from _check_volumes(spec_index, site, [mount for each in [*own, *others] for mount in _mounts(*each)])


def _with_paths(items: list[Kubernetes], where: FieldPath) -> WithPaths:
    return [((*where, index), item) for index, item in enumerate(items)]


def _mounts(where: FieldPath, container: Kubernetes) -> WithPaths:
    return _with_paths(container.get("volumeMounts") or [], (*where, "volumeMounts"))


def _check_main(site: TemplateSite, container: Kubernetes, where: FieldPath) -> Iterator[Finding]:
    if not container.get("image"):
        fix = "name one here or in templateDefaults"
        yield Finding(LintRule.MISSING_FIELD, (*where, "image"), "an image is required", fix)
    if site.body == "container":
        inputs = enumerate(site.template.inputs.artifacts)
        loaded = [((*site.where, "inputs", "artifacts", i, "path"), each.path) for i, each in inputs if each.path]
        yield from _check_distinct_paths([*_mount_paths(_mounts(where, container)), *loaded])


def _mount_paths(mounts: WithPaths) -> list[tuple[FieldPath, str]]:
    return [((*where, "mountPath"), mount.get("mountPath", "")) for where, mount in mounts]


def _check_distinct_paths(paths: list[tuple[FieldPath, str]]) -> Iterator[Finding]:
    seen = set[str]()
    for where, path in paths:
        if path in seen:
            yield Finding(LintRule.DUPLICATE_MOUNT, where, f"{quoted(path)} is already mounted", "use another path")
        seen.add(path)


def _check_container_set(
    spec_index: SpecIndex, site: TemplateSite, container_set: ContainerSet, members: WithPaths
) -> Iterator[Finding]:
    template = site.template
    where = (*site.where, "containerSet")
    names = [(field_path, member.get("name", "")) for field_path, member in members]
    if not members:
        yield Finding(LintRule.MISSING_FIELD, (*where, "containers"), "a set needs a container", "add one")
    yield from check_names(names, NODE_NAME, variables_allowed=True)
    yield from _check_distinct_paths(_mount_paths(_with_paths(container_set.volume_mounts, (*where, "volumeMounts"))))
    if retries := container_set.retry_strategy:
        yield from check_quantity(spec_index, integer, retries.retries, (*where, "retryStrategy", "retries"))
        yield from check_quantity(spec_index, duration, retries.duration, (*where, "retryStrategy", "duration"))
    if any(OPEN in name for _, name in names):
        return
    yield from _check_dependencies(members, (*where, "containers"))
    has_artifacts_or_outputs = template.inputs.artifacts or template.outputs.parameters or template.outputs.artifacts
    if has_artifacts_or_outputs and members and all(name != MAIN for _, name in names):
        message = "a set with input artifacts or outputs needs a container named 'main'"
        fix = "rename the one that reads or writes them"
        yield Finding(LintRule.MISSING_FIELD, (*where, "containers"), message, fix)


def _check_dependencies(members: WithPaths, where: FieldPath) -> Iterator[Finding]:
    graph = {member.get("name", ""): member.get("dependencies") or [] for _, member in members}
    for field_path, member in members:
        for name in member.get("dependencies") or ():
            if name not in graph and OPEN not in name:
                fix = did_you_mean(name, graph, "name a container of this set")
                message = f"dependency {quoted(name)} is not defined"
                yield Finding(LintRule.UNKNOWN_TASK, (*field_path, "dependencies"), message, fix)
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        message = f"dependency cycle: {' -> '.join(error.args[1][:12])}"
        yield Finding(LintRule.CYCLE, where, message, "remove one dependency")


def _check_reserved_names(containers: WithPaths) -> Iterator[Finding]:
    for where, container in containers:
        if (name := container.get("name", "")) in _RESERVED or name.startswith(_RESERVED_PREFIX):
            message = f"{quoted(name)} is reserved for a helper"
            yield Finding(LintRule.INVALID_NAME, (*where, "name"), message, "rename it")


def _check_sidecars_and_init(
    spec_index: SpecIndex, site: TemplateSite, own: WithPaths, others: WithPaths
) -> Iterator[Finding]:
    """Sidecars and init containers. A patch may give one its image."""
    seen = {container.get("name") for _, container in own}
    root = spec_index.root
    is_patched = site.template.pod_spec_patch or root.spec.pod_spec_patch or root.is_workflow_template
    for where, container in others:
        if not (name := container.get("name")):
            report = Finding if "initContainers" in where[-2:] else spec_index.error_if_reachable
            yield report(LintRule.MISSING_FIELD, (*where, "name"), "a name is required", "give it a name")
        elif name in seen:
            message = f"the name {quoted(name)} is taken"
            yield spec_index.error_if_reachable(LintRule.DUPLICATE_NAME, (*where, "name"), message, "rename it")
        if not (container.get("image") or is_patched):
            message = "an image is required"
            yield spec_index.error_if_reachable(LintRule.MISSING_FIELD, (*where, "image"), message, "name one")
        seen.add(name)


def _check_volumes(spec_index: SpecIndex, site: TemplateSite, mounts: WithPaths) -> Iterator[Finding]:
    if not mounts or spec_index.is_workflow_template or not site.reachable:
        return
    volumes = {volume.get("name", "") for volume in [*spec_index.spec.volumes, *site.template.volumes]}
    volumes |= {value_at(claim, ("metadata", "name")) or "" for claim in spec_index.spec.volume_claim_templates}
    if any(OPEN in name for name in volumes):
        return
    for where, mount in mounts:
        if (name := mount.get("name", "")) not in volumes and OPEN not in name:
            message = f"there is no volume {quoted(name)}, so the step will end in Error"
            fix = did_you_mean(name, volumes, "add it to the workflow's or the template's volumes")
            yield warning(LintRule.UNKNOWN_VOLUME, (*where, "name"), message, fix)
