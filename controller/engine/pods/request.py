"""Building the pod request: the pod that a template asks for, before any runtime has added to it."""

import itertools
import json
import re
from typing import Any

from tiphys.controller.engine.core import shutdown
from tiphys.controller.engine.core.context import DecisionContext
from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.nodes.artifacts import ArtifactStorage, substitute_leniently
from tiphys.controller.engine.pods.containers import Containers, containers_of
from tiphys.controller.engine.pods.http_data import helper_action_for
from tiphys.controller.engine.policies import retry
from tiphys.controller.engine.policies.garbage_collection import pod_gc_delay, pod_gc_plan
from tiphys.controller.engine.scope.scope import Scope, output_path, set_output_paths, template_scope
from tiphys.controller.engine.spec.quantities import duration, integer
from tiphys.controller.expressions.go.times import Duration
from tiphys.controller.model import names
from tiphys.controller.model.artifacts import Artifact, kind_of
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.pods import DEBUG_PAUSE_VARIABLES, MAIN, PROGRESS_VARIABLES, PodRequest
from tiphys.controller.model.spec.base import Kubernetes
from tiphys.controller.model.spec.workflow import Template
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.times import SECOND, rfc3339

_NO_DEADLINE = "0001-01-01T00:00:00Z"
_MAX_POD_DEADLINE = 2**31 - 1
_NANOSECONDS = 10**9 // SECOND
_NAMES_TEMPLATE = re.compile("ARGO_TEMPLATE|/run/argo/template")


def pod_request_for(ctx: DecisionContext, node: Node, scope: Scope, timeout: int | None) -> PodRequest:
    """`timeout` is when the engine will stop the pod, if the workflow's deadline does not come first."""
    template = ctx.template_of(node)
    workflow_spec = ctx.compiled_spec.spec
    set_output_paths(scope, node, template, ctx.now)  # The node may have had a pod before.
    containers = containers_of(scope, template)
    helper_action = helper_action_for(node, scope, template)
    wants_result = bool(
        node.boundary
        and node.position.step
        and ctx.compiled_spec.compiled_template_of(node.boundary).reads_result_of(node.position.step)
    )
    wants_result = wants_result or helper_action is not None or _metrics_read_result(template)
    deadline = None if node.in_exit_handler else shutdown.deadline(ctx.state)
    max_duration = retry.max_duration_deadline(ctx, node.caller) if node.is_attempt and node.position.index else None
    if _pauses(containers):  # As in Argo, whoever debugs the step is not cut short by `activeDeadlineSeconds`.
        deadline_seconds = _deadline_seconds(ctx, scope, None, timeout)
    else:
        deadline_seconds = _deadline_seconds(ctx, scope, template, _earliest(timeout, deadline))
    for container in containers.all:
        ours = _environment(ctx, node, container.get("name", ""), wants_result, _earliest(deadline, max_duration))
        container["env"] = [*(container.get("env") or []), *ours]
    spec = {
        "restartPolicy": "Never",
        "containers": [*containers.own, *containers.sidecars],
        "initContainers": containers.init,
        "volumes": _volumes(ctx, node, scope, containers.all),
        "activeDeadlineSeconds": deadline_seconds,
        **_inherited_settings(ctx, node, scope, template),
    }
    _avoid_hosts(spec, ctx.state.workflow.settings.host_label, retry.hosts_to_avoid(ctx, node))
    labels = {names.WORKFLOW_LABEL: ctx.state.workflow.name, names.COMPLETED_LABEL: "false"}
    if node.in_exit_handler:
        labels[names.ON_EXIT_LABEL] = "true"
    node_annotations = {names.NODE_NAME_ANNOTATION: node.name, names.NODE_ID_ANNOTATION: node.id}
    files = [each.name for each in template.outputs.parameters if each.value_from and each.value_from.path]
    labels = scope.substitute(workflow_spec.pod_metadata.labels | template.metadata.labels) | labels
    annotations = scope.substitute(workflow_spec.pod_metadata.annotations | template.metadata.annotations)
    annotations = _pod_gc_annotation(ctx) | annotations | node_annotations
    storage = ArtifactStorage(scope, template)
    has_main = MAIN in (containers.members or [MAIN])
    retries = template.container_set.retry_strategy if template.container_set else None
    member_pause = scope.text(retries.duration) if retries else ""
    executors = (each.service_account_name for each in (template.executor, workflow_spec.executor) if each)
    inputs = () if helper_action else tuple(storage.to_load(each) for each in node.artifacts if kind_of(each))
    patches = _patches(ctx, scope, template)
    names_template = _NAMES_TEMPLATE.search(repr((containers, patches)))
    return PodRequest(
        labels=labels,
        annotations=annotations,
        spec={key: value for key, value in spec.items() if value or value is False},
        script=containers.script,
        capture_result=wants_result and has_main,
        output_paths=tuple(dict.fromkeys(output_path(scope, "parameters", name) for name in files)),
        members=containers.members,
        member_tries=max(integer(scope.text(retries.retries), "retries"), 1) if retries and retries.retries else 1,
        member_pause=duration(member_pause, "duration") if member_pause else 0,
        member_mounts=containers.member_mounts if inputs else (),
        patches=patches,
        inputs=inputs,
        artifacts=() if helper_action else tuple(map(storage.to_save, template.outputs.artifacts)),
        logs={} if helper_action else storage.logs_of(tuple(containers.members) or (MAIN,)),
        helper_action=helper_action,
        daemon=template.daemon,
        pod_gc=pod_gc_plan(ctx, labels),
        executor_account=next(filter(None, map(scope.lenient_text, executors)), ""),
        template=_template_json(scope, template, inputs) if names_template else "",
    )


def pod_of_resource(ctx: DecisionContext, node: Node, scope: Scope) -> PodRequest:
    """All that the author says of the pod in which Argo would run kubectl. Whatever is left out is the runtime's."""
    template = ctx.template_of(node)
    workflow_spec = ctx.compiled_spec.spec
    containers = containers_of(scope, template)
    shared = workflow_spec.pod_metadata
    spec = {
        "containers": [*containers.own, *containers.sidecars],
        "initContainers": containers.init,
        "volumes": _volumes(ctx, node, scope, containers.all),
        **_inherited_settings(ctx, node, scope, template),
    }
    return PodRequest(
        labels=scope.substitute(shared.labels | template.metadata.labels),
        annotations=scope.substitute(shared.annotations | template.metadata.annotations),
        spec={key: value for key, value in spec.items() if value or value is False},
        patches=_patches(ctx, scope, template),
    )


def _patches(ctx: DecisionContext, scope: Scope, template: Template) -> tuple[str, ...]:
    patches = ctx.compiled_spec.spec.pod_spec_patch, template.pod_spec_patch
    return tuple(filter(None, map(scope.text, patches)))


def _earliest(*moments: int | None) -> int | None:
    return min((moment for moment in moments if moment is not None), default=None)


def _pauses(containers: Containers) -> bool:
    return any(each.get("name") in DEBUG_PAUSE_VARIABLES for own in containers.own for each in own.get("env") or ())


def _pod_gc_annotation(ctx: DecisionContext) -> dict[str, str]:
    if (gc := ctx.compiled_spec.spec.pod_gc) is None:
        return {}
    delay = Duration(pod_gc_delay(ctx, gc) * _NANOSECONDS)
    return {f"{names.ARGO}pod-gc-strategy": f"{gc.strategy}/{delay}"}


def _template_json(scope: Scope, template: Template, inputs: tuple[Artifact, ...]) -> str:
    """As Argo gives it to its executor: with values for its variables, and without its input parameters."""
    fields = {name: value for name, value in to_plain(template).items() if value}
    outputs = {kind: each for kind, each in fields.get("outputs", {}).items() if each}
    written = substitute_leniently(scope, fields | {"inputs": {}, "outputs": outputs})
    return json.dumps(written | {"inputs": {"artifacts": inputs} if inputs else {}}, separators=(",", ":"))


def _metrics_read_result(template: Template) -> bool:
    return template.metrics is not None and "outputs.result" in repr(template.metrics)


def _environment(
    ctx: DecisionContext, node: Node, container: str, wants_result: bool, end: int | None
) -> list[Kubernetes]:
    values = {
        "ARGO_CONTAINER_NAME": container,
        "ARGO_NODE_ID": node.id,
        "ARGO_INCLUDE_SCRIPT_OUTPUT": str(wants_result).lower(),
        "ARGO_DEADLINE": _NO_DEADLINE if end is None else rfc3339(end),
        "ARGO_WORKFLOW_NAME": ctx.state.workflow.name,
        **PROGRESS_VARIABLES,
    }
    return [{"name": name, "value": value} for name, value in values.items()]


def _inherited_settings(ctx: DecisionContext, node: Node, scope: Scope, template: Template) -> Kubernetes:
    """The template's setting, else the workflow's. For scheduling, the enclosing template's comes between."""
    spec = ctx.compiled_spec.spec
    enclosing = ctx.template_of(node.boundary) if node.boundary else template
    automount = template.automount_service_account_token
    settings = {
        "nodeSelector": template.node_selector or enclosing.node_selector or spec.node_selector,
        "affinity": _first_set(template.affinity, enclosing.affinity, spec.affinity),
        "tolerations": template.tolerations or enclosing.tolerations or spec.tolerations,
        "automountServiceAccountToken": spec.automount_service_account_token if automount is None else automount,
        "securityContext": _first_set(template.security_context, spec.security_context),
        "resources": _first_set(template.pod_resources, spec.pod_resources),
        "resourceClaims": template.resource_claims or spec.resource_claims,
        "hostAliases": spec.host_aliases + template.host_aliases,
        "imagePullSecrets": spec.image_pull_secrets,
        "hostNetwork": spec.host_network or None,
        "dnsPolicy": spec.dns_policy,
        "dnsConfig": spec.dns_config,
    }
    substituted: Kubernetes = scope.substitute(settings)
    return substituted | {  # One whose variable comes to no text is not set.
        "schedulerName": scope.text(template.scheduler_name) or scope.text(spec.scheduler_name),
        "priorityClassName": scope.text(template.priority_class_name) or scope.text(spec.pod_priority_class_name),
        "serviceAccountName": scope.text(template.service_account_name) or scope.text(spec.service_account_name),
    }


def _first_set(*settings: Kubernetes | None) -> Kubernetes | None:
    """An empty one is set, and is how a template does without the workflow's."""
    return next((each for each in settings if each is not None), None)


def _volumes(ctx: DecisionContext, node: Node, scope: Scope, containers: list[Kubernetes]) -> list[Kubernetes]:
    """Those that the containers use, and the rest of the template's, which a `podSpecPatch` may mount."""
    uses = [use for each in containers for field in ("volumeMounts", "volumeDevices") for use in each.get(field) or ()]
    template = ctx.template_of(node)
    if not (uses or template.volumes):
        return []
    claims = [{"name": v, "persistentVolumeClaim": {"claimName": name}} for v, name in ctx.state.volume_claims.items()]
    around = _scopes_around(ctx, node)
    # Argo substitutes in the workflow's volumes on its way in, so there the outermost template's variables come first.
    of_pod = Scope(ctx, {name: value for name, value in scope.own.items() if not name.startswith("inputs.")})
    inward, outward = _chained([of_pod, *around[::-1], scope]), _chained([scope, *around])
    shared = *claims, *ctx.compiled_spec.spec.volumes[::-1]  # Of two with one name, the spec's first counts.
    own = {outward.lenient_text(str(volume.get("name"))): (outward, volume) for volume in template.volumes}
    known = {inward.lenient_text(str(volume.get("name"))): (inward, volume) for volume in shared} | own
    wanted = dict.fromkeys(str(use.get("name")) for use in uses)
    mounted = (str(use.get("name")) for each in containers for use in each.get("volumeMounts") or ())
    if missing := [name for name in mounted if name not in known]:  # A device's volume may come from a patch.
        raise SpecError(f"volume '{missing[0]}' not found in workflow spec")
    unused = [substitute_leniently(*own[name]) for name in own if name not in wanted]
    return [*(Scope.substitute(*known[name]) for name in wanted if name in known), *unused]


def _scopes_around(ctx: DecisionContext, node: Node) -> list[Scope]:
    """Those whose steps a volume may read, from the inside out. The workflow's hooks see the entrypoint's."""
    scopes = []
    while node.boundary:
        node = node.boundary
        scopes.append(template_scope(ctx, node))
    if node.caller.position.hook and (root := ctx.state.root):
        entrypoint = root.members[-1] if root.type is NodeType.RETRY and root.members else root
        if entrypoint.type in (NodeType.STEPS, NodeType.DAG):
            scopes.append(Scope(ctx, boundary=entrypoint))
    return scopes


def _chained(scopes: list[Scope]) -> Scope:
    """One that looks a variable up in each of them in turn."""
    first, *others = (each.plus({}) for each in scopes)
    for inner, outer in itertools.pairwise([first, *others]):
        inner.outer = outer
    return first


def _deadline_seconds(ctx: DecisionContext, scope: Scope, template: Template | None, end: int | None) -> int | None:
    """The kubelet also enforces the engine's deadlines, a little later, in case the controller is down.

    As in Argo, a template's `timeout` takes the place of its `activeDeadlineSeconds`.
    """
    limits = [] if end is None else [max(end - ctx.now, 0) // SECOND + 3]
    if template and template.active_deadline_seconds is not None and not scope.text(template.timeout):
        limits.append(integer(scope.text(template.active_deadline_seconds), "activeDeadlineSeconds"))
    return min(*limits, _MAX_POD_DEADLINE) if limits else None


def _avoid_hosts(spec: dict[str, Any], label: str, hosts: list[str]) -> None:
    if not hosts:
        return
    spec["affinity"] = affinity = spec["affinity"] or {}
    required = affinity.setdefault("nodeAffinity", {}).setdefault("requiredDuringSchedulingIgnoredDuringExecution", {})
    for term in required.setdefault("nodeSelectorTerms", [{}]):
        elsewhere = {"key": label, "operator": "NotIn", "values": hosts}
        term.setdefault("matchExpressions", []).append(elsewhere)
