"""From a job to the pod that runs it. A plain step is a plain pod; helpers join only those that need them."""

from typing import Any

from controller.executor import protocol
from controller.kube.config_reading import Executor
from controller.kube.options import Options
from controller.kube.registry import ImageCommand
from controller.model import names
from controller.model.events import WorkflowAdmitted
from controller.model.pods import INIT, MAIN, WAIT, Job
from controller.service.runtime import Order

STAMP_ANNOTATION = "tiphys.dev/request"
FINALIZER = "tiphys.dev/outcome"
DISCARD_LABEL = "tiphys.dev/discard"
DISCARD_WITH_WORKFLOW = "with-workflow"
DELETE_AT_ANNOTATION = "tiphys.dev/delete-at"
EXECUTOR_IMAGE = "tiphys:0.1.0"

# The kubelet keeps 4 KiB of a termination message, and 12 KiB for all of a pod's containers together.
_INLINE_REPORT_BYTES = 12288 // 3
_HELPER_USER = 8737
_SHARED = {"name": "tiphys", "mountPath": protocol.SHARED_DIR}
_STAGING = {"name": "argo-staging", "mountPath": protocol.SCRIPT_DIR}

Manifest = dict[str, Any]


def is_wrapped(job: Job, options: Options) -> bool:
    return job.has_outputs or options.always_wrap


def owner_reference(workflow: WorkflowAdmitted) -> Manifest:
    identity = {"apiVersion": names.API_VERSION, "kind": "Workflow", "name": workflow.name, "uid": workflow.uid}
    return identity | {"controller": True, "blockOwnerDeletion": True}


def manifest_for(order: Order, job: Job, image: ImageCommand | None, options: Options, executor: Executor) -> Manifest:
    """`image` stands in for a command that the author left out."""
    instance = order.workflow.labels.get(names.INSTANCE_LABEL)
    labels = {key: value for key, value in (job.labels | {names.INSTANCE_LABEL: instance}).items() if value is not None}
    if job.discard and job.discard.strategy in ("OnWorkflowCompletion", "OnWorkflowSuccess"):
        labels[DISCARD_LABEL] = DISCARD_WITH_WORKFLOW
    metadata = {
        "name": order.name,
        "labels": labels,
        "annotations": {"kubectl.kubernetes.io/default-container": MAIN}
        | job.annotations
        | {STAMP_ANNOTATION: order.stamp},
        "ownerReferences": [owner_reference(order.workflow)],
        "finalizers": [FINALIZER] if options.finalizer else [],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": _spec(job, image, options, executor)}


def _spec(job: Job, image: ImageCommand | None, options: Options, executor: Executor) -> Manifest:
    spec, main, wrapped = dict(job.spec), dict(job.spec["containers"][0]), is_wrapped(job, options)
    if job.script is not None:
        main["args"] = [*(main.get("args") or ()), protocol.SCRIPT_PATH]
    if image:
        main["command"] = _literal(image.entrypoint)
        main["args"] = main.get("args") or _literal(image.cmd)
    if wrapped:
        main["command"] = [*protocol.run_command(job), *(main.get("command") or ())]
    else:  # Process 1 ignores SIGTERM unless it has a handler, and would sit out its whole grace period.
        spec["shareProcessNamespace"] = True
    spec["containers"] = [main]
    if wrapped or job.script is not None:
        mounts = [_SHARED, _STAGING] if job.script is not None else [_SHARED]
        main["volumeMounts"] = [*(main.get("volumeMounts") or ()), *mounts]
        spec["volumes"] = [*spec.get("volumes", ()), *({"name": mount["name"], "emptyDir": {}} for mount in mounts)]
        helper, install = _helper(job, options, executor), protocol.install_command(job.script)
        spec["initContainers"] = [helper | {"name": INIT, "command": install, "volumeMounts": mounts}]
        if job.has_outputs:
            report = protocol.report_command(_INLINE_REPORT_BYTES)
            spec["containers"].append(helper | {"name": WAIT, "command": report, "volumeMounts": [_SHARED]})
    return spec


def _literal(words: list[str]) -> list[str]:
    """The kubelet expands `$(NAME)` in a pod's command, but not in an image's."""
    return [word.replace("$", "$$") for word in words]


def _helper(job: Job, options: Options, executor: Executor) -> Manifest:
    """Admitted under the `restricted` Pod Security level, unless the operator gives it another context."""
    given = {"resources": executor.resources, "env": executor.env, "securityContext": executor.security_context}
    return {
        "image": options.executor_image or executor.image or EXECUTOR_IMAGE,
        "imagePullPolicy": options.executor_image_pull_policy or executor.image_pull_policy or "IfNotPresent",
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": job.spec.get("securityContext", {}).get("runAsUser") or _HELPER_USER,
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    } | {key: value for key, value in given.items() if value}
