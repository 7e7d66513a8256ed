"""From a pod request to its manifest. A plain step is a plain pod; helpers join only those that need them."""

import functools
from typing import Any

from tiphys.controller.executor import protocol
from tiphys.controller.executor.paths import AGENT_CA_DIR, TERMINATION_LOG
from tiphys.controller.executor.report import Route
from tiphys.controller.kube.config.options import Options
from tiphys.controller.kube.config.schema import ExecutorConfig
from tiphys.controller.kube.images.registry import ImageCommand
from tiphys.controller.kube.pod_spec import helper_containers, long_arguments, signatures
from tiphys.controller.kube.pod_spec.artifact_paths import ArtifactPaths
from tiphys.controller.kube.pod_spec.base_spec import Draft
from tiphys.controller.kube.pod_spec.trace_context import add_trace_context
from tiphys.controller.kube.shard_key import SHARD_LABEL, shard_of
from tiphys.controller.model import names, windows
from tiphys.controller.model.events.codec import to_json, to_plain
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.pods import INIT, MAIN, MAX_ARGUMENT_BYTES, WAIT
from tiphys.controller.service.runtime import EffectRequest, TerminalError

DAEMON_ANNOTATION = "tiphys.dev/daemon"
REPORTER_ANNOTATION = "tiphys.dev/reporter"
LIVE_PROGRESS_ANNOTATION = "tiphys.dev/live-progress"  # `wait` prints the step's progress as it changes.
LOCKS_ANNOTATION = "tiphys.dev/locks"  # The pod may outlast both its Workflow and the log.
STAMP_ANNOTATION = "tiphys.dev/request"  # The "stamp" names the request in the log that the pod was made for.
NETWORK_PROBE_SUFFIX = "/network-probe"  # Ends a probe's stamp. With a stamp, a leftover probe is seen as an orphan.
FINALIZER = "tiphys.dev/outcome"
POD_GC_LABEL = "tiphys.dev/discard"
POD_GC_WITH_WORKFLOW = "with-workflow"
DELETE_AT_ANNOTATION = "tiphys.dev/delete-at"

# A pod's containers share this much for their termination messages, those that a webhook adds included.
_ALL_MESSAGES_BYTES = 12288
_MAX_INJECTED_CONTAINERS = 8
_DEFAULT_GRACE_SECONDS = 30
_AGENT_CA_SECRET = "argo-workflows-agent-ca-certificates"
_SHARED = {"name": "var-run-argo", "mountPath": protocol.SHARED_DIR}
_STAGING = {"name": "argo-staging", "mountPath": protocol.SCRIPT_DIR}
_TEMPLATE_PATH = f"{protocol.SHARED_DIR}/template"

Manifest = dict[str, Any]


def owner_reference(workflow: WorkflowAdmitted) -> Manifest:
    return _owner(workflow) | {"controller": True, "blockOwnerDeletion": True}


def _owner(workflow: WorkflowAdmitted) -> Manifest:
    return {"apiVersion": names.API_VERSION, "kind": "Workflow", "name": workflow.name, "uid": workflow.uid}


def manifest_for(
    effect_request: EffectRequest,
    draft: Draft,
    images: dict[str, ImageCommand],
    options: Options,
    executor: ExecutorConfig,
) -> Manifest:
    """`images` stand in, by container, for the commands that the author left out. The draft is used up."""
    pod_request = draft.pod_request
    instance = effect_request.workflow.labels.get(names.INSTANCE_LABEL)
    given_labels = pod_request.labels | {names.INSTANCE_LABEL: instance}
    labels = {key: value for key, value in given_labels.items() if value is not None}
    if options.is_replica:
        labels[SHARD_LABEL] = str(shard_of(effect_request.workflow.uid))
    if pod_request.pod_gc and pod_request.pod_gc.strategy in ("OnWorkflowCompletion", "OnWorkflowSuccess"):
        labels[POD_GC_LABEL] = POD_GC_WITH_WORKFLOW
    own_annotations = {
        STAMP_ANNOTATION: effect_request.stamp,
        signatures.SIGNATURE_ANNOTATION: signatures.signature_for(effect_request),
        DAEMON_ANNOTATION: pod_request.daemon and "true",
        LIVE_PROGRESS_ANNOTATION: bool(draft.wrapped) and draft.use.reports_progress and "true",
        REPORTER_ANNOTATION: pod_request.helper_action and MAIN,
        LOCKS_ANNOTATION: to_json(effect_request.held).decode() if effect_request.held else None,
    }
    if tracing := options.environment.tracing:
        own_annotations |= add_trace_context(draft, effect_request, tracing)
    default_container = MAIN if MAIN in pod_request.own else pod_request.own[-1]
    annotations = (
        {"kubectl.kubernetes.io/default-container": default_container} | pod_request.annotations | own_annotations
    )
    metadata = {
        "name": effect_request.name,
        "labels": labels,
        "annotations": {key: value for key, value in annotations.items() if isinstance(value, str)},
        "ownerReferences": [owner_reference(effect_request.workflow)],
        "finalizers": [FINALIZER] if options.finalizer else [],
    }
    for container in draft.without_command:
        if image := images.get(container["name"]):
            container["command"] = _literal(image.entrypoint)
            container["args"] = container.get("args") or _literal(image.cmd)
    if pod_request.helper_action:
        _add_helper_action(draft, effect_request.workflow, options, executor)
    else:
        _add_helpers(draft, effect_request.workflow, executor)
    if not (draft.wrapped or draft.spec.get("hostPID") or windows.may_be_for_windows(draft.spec)):
        # Process 1 ignores SIGTERM unless it has a handler, and would sit out its whole grace period.
        draft.spec.setdefault("shareProcessNamespace", True)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": draft.finished()}


def _literal(words: list[str]) -> list[str]:
    """The kubelet expands `$(NAME)` in a pod's command, but not in an image's."""
    return [word.replace("$", "$$") for word in words]


def _add_helper_action(draft: Draft, workflow: WorkflowAdmitted, options: Options, executor: ExecutorConfig) -> None:
    """A workflow's patch may give every `main` an image, which is not meant for this one."""
    task = to_plain(draft.pod_request.helper_action)
    draft.main["image"] = helper_containers.new_container(MAIN, options, executor)["image"]
    helper_containers.set_security_context(draft.main, draft.spec, executor)
    plan = {**task, **_add_route(draft, draft.main, workflow)}
    helper_containers.run_python(draft.main, draft.spec, "task", plan, task.values())
    if "request" in task:
        source = {"secret": {"secretName": _AGENT_CA_SECRET, "optional": True}}
        helper_containers.add_private_volume(draft.main, draft.spec, "authorities", source, AGENT_CA_DIR)


def _add_helpers(draft: Draft, workflow: WorkflowAdmitted, executor: ExecutorConfig) -> None:
    pod_request = draft.pod_request
    paths = ArtifactPaths(draft)
    mounts = [_SHARED]
    files = {_TEMPLATE_PATH: pod_request.template} if pod_request.template else {}
    if pod_request.script is not None:
        files[protocol.SCRIPT_PATH] = pod_request.script
        mounts.append(_STAGING)
        helper_containers.add(draft.main, "volumeMounts", _STAGING)
    _add_variables(draft)
    offloaded = long_arguments.offload([draft.container(name) for name in draft.wrapped])
    if offloaded:
        files |= dict(offloaded.values())
        mounts.append(long_arguments.MOUNT)
        helper_containers.add(draft.spec, "volumes", {"name": long_arguments.MOUNT["name"], "emptyDir": {}})
    if draft.wrapped or files or pod_request.inputs:
        _add_init(draft, mounts, files, paths, executor)
    if pod_request.has_outputs or draft.sidecars or (draft.wrapped and draft.use.reports_progress):
        _add_wait(draft, workflow, paths, executor)
    for container in draft.mirroring:
        helper_containers.mount(container, draft.main.get("volumeMounts") or ())
    # Even in a plain pod, where nothing reads ARGO_PROGRESS_FILE, a step must be able to write it.
    for container in (*draft.spec["containers"], *draft.spec["initContainers"]):
        helper_containers.mount(container, [_SHARED])
    for name in draft.wrapped:
        _wrap(draft, draft.container(name), paths, offloaded[name][0] if name in offloaded else "")


def _add_variables(draft: Draft) -> None:
    """Those of Argo's that depend on the patches, or on the kind of container."""
    if (grace := draft.spec.get("terminationGracePeriodSeconds")) is not None:
        for container in draft.spec["containers"]:
            helper_containers.add(
                container, "env", {"name": "ARGO_TERMINATION_GRACE_PERIOD_SECONDS", "value": str(grace)}
            )
    variable = {"name": "ARGO_TEMPLATE", "value": draft.pod_request.template}
    if variable["value"] and len("=".join(variable.values())) < MAX_ARGUMENT_BYTES:
        for container in draft.spec["initContainers"]:
            if container["name"] != INIT:
                helper_containers.add(container, "env", variable)


def _add_init(
    draft: Draft, mounts: list[Manifest], files: dict[str, str], paths: ArtifactPaths, executor: ExecutorConfig
) -> None:
    pod_request = draft.pod_request
    init = draft.use_helper(INIT)
    install = protocol.install_command(draft.wrapped, files)
    helper_containers.mount(init, mounts)
    helper_containers.set_security_context(init, draft.spec, executor, like=draft.main if pod_request.inputs else None)
    if pod_request.inputs:
        plan = {"inputs": paths.to_load(init), "install": install}
        helper_containers.run_python(init, draft.spec, "load", plan, pod_request.inputs)
    else:
        init["command"] = install


def _add_wait(draft: Draft, workflow: WorkflowAdmitted, paths: ArtifactPaths, executor: ExecutorConfig) -> None:
    pod_request = draft.pod_request
    wait = draft.use_helper(WAIT)
    helper_containers.set_security_context(
        wait, draft.spec, executor, like=draft.main if pod_request.artifacts else None
    )
    route = _add_route(draft, wait, workflow)
    outputs = paths.to_save(wait) if pod_request.artifacts or pod_request.logs else []
    report = functools.partial(
        protocol.report_command,
        pod_request,
        draft.sidecars,
        live_progress=draft.use.reports_progress,
        in_volumes=paths.parameters_in_volumes(wait),
    )
    if outputs:
        plan = {"outputs": outputs, "report": report(None, reads_spool=bool(paths.tars)), **route}
        artifacts = [*pod_request.artifacts, *pod_request.logs.values()]
        helper_containers.run_python(wait, draft.spec, "save", plan, artifacts)
    else:
        wait["command"] = report(route)


def _hides_wrapper(mount: Manifest) -> bool:
    return mount.get("mountPath") == protocol.SHARED_DIR


def _wrap(draft: Draft, container: Manifest, paths: ArtifactPaths, arguments_file: str) -> None:
    pod_request = draft.pod_request
    name = container["name"]
    if any(each["name"] != _SHARED["name"] for each in container["volumeMounts"] if _hides_wrapper(each)):
        raise TerminalError(f"container {name} mounts a volume of its own at {protocol.SHARED_DIR}, which is reserved")
    grace = draft.spec.get("terminationGracePeriodSeconds", _DEFAULT_GRACE_SECONDS)
    wrapping = protocol.Wrapping(grace, arguments_file, draft.use.uses_argo_dir)
    if name in pod_request.own:
        read_by_other_user = False
        if pod_request.artifacts:
            read_by_other_user = not helper_containers.can_read_for(draft.main, draft.container(WAIT), draft.spec)
        in_workspace = any(map(paths.mount_of, pod_request.output_paths))
        wrapper = protocol.run_command(
            pod_request, name, paths.copies, read_by_other_user, in_workspace, wrapping, paths.tars
        )
    else:
        wrapper = protocol.sidecar_command(pod_request, name, wrapping)
    container["command"] = [*wrapper, *(container.get("command") or ())]
    if arguments_file:
        helper_containers.mount(container, [long_arguments.MOUNT])


def _add_route(draft: Draft, reporter: Manifest, workflow: WorkflowAdmitted) -> Route:
    """The reporter gets no token but the one that its pod has anyway, or the executor's that Argo would mount."""
    if draft.executor_token:
        source = {"secret": {"secretName": draft.executor_token, "optional": True}}
        helper_containers.add_private_volume(reporter, draft.spec, "token", source, protocol.EXECUTOR_TOKEN_DIR)
    labels = {names.WORKFLOW_LABEL: workflow.name, names.INSTANCE_LABEL: workflow.labels.get(names.INSTANCE_LABEL)}
    containers = len(draft.spec["containers"]) + len(draft.spec["initContainers"])
    return {
        "message": reporter.get("terminationMessagePath") or TERMINATION_LOG,
        "sure_bytes": _ALL_MESSAGES_BYTES // (containers + _MAX_INJECTED_CONTAINERS),
        "credentials": [protocol.EXECUTOR_TOKEN_DIR, protocol.POD_TOKEN_DIR],
        "result_metadata": {
            "namespace": workflow.namespace,
            "labels": {key: value for key, value in labels.items() if value},
            # Not the pod: deleting that in the foreground would remove the outputs before they had been read.
            "ownerReferences": [_owner(workflow)],
        },
    }
