"""Turning a pod request into a plan of commands and paths. An unsupported field is refused by name."""

from dataclasses import dataclass
from pathlib import Path

from tiphys.controller.executor.artifacts.secret_refs import secrets_needed
from tiphys.controller.local.local_objects import LocalObjects
from tiphys.controller.local.steps import pod_fields
from tiphys.controller.local.steps.commands import Command, command_for
from tiphys.controller.local.steps.output_paths import shared_paths
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.pods import MAIN, PodRequest
from tiphys.controller.service.runtime import EffectRequest

_ALWAYS_WRITABLE = ("/tmp", "/dev/shm")  # Often mounted only to have somewhere to write.


@dataclass(frozen=True, slots=True)
class StepPlan:
    """All that is needed to run one pod request as processes."""

    init: list[Command]
    own: list[Command]  # `main` or a containerSet's containers. Empty for an `http` or `data` template.
    sidecars: list[Command]
    working_dir: str  # Of `main`. Relative inputs and outputs start there.
    shared_paths: dict[Path, bool]  # Those outside the step's own folder, and whether each may be a folder.
    volumes: list[str]
    deadline_seconds: int | None
    ignored_fields: list[str]  # Fields that have a meaning only on a cluster.


def plan_for(effect_request: EffectRequest, pod_request: PodRequest, local_objects: LocalObjects) -> StepPlan:
    init_containers = pod_request.spec.get("initContainers", [])
    containers = pod_request.spec["containers"]
    if pod_request.helper_action:  # artifact_process.py does the work of `main`.
        containers = [each for each in containers if each.get("name") != MAIN]
    pod_fields.require_only(pod_fields.POD_FIELDS, pod_request.spec)
    for patch in pod_request.patches:
        pod_fields.require_ignorable_patch(patch)
    transfers = [pod_request.inputs, pod_request.artifacts, pod_request.logs, pod_request.helper_action]
    require_no_secrets(to_plain(transfers))
    init_commands = [command_for(each, effect_request, pod_request, local_objects) for each in init_containers]
    commands = [command_for(each, effect_request, pod_request, local_objects) for each in containers]
    mounts = [mount for each in init_containers + containers for mount in each.get("volumeMounts") or ()]
    empty_dirs = pod_fields.empty_dir_paths(mounts, pod_request.spec.get("volumes", ()))
    volumes = [path for path in empty_dirs if path not in _ALWAYS_WRITABLE]
    working_dir = next((command.working_dir for command in commands if command.name == MAIN), "")
    trees = [*volumes, *(artifact.get("path", "") for artifact in pod_request.inputs + pod_request.artifacts)]
    ignored = pod_fields.CLUSTER_ONLY_FIELDS - ({"readinessProbe", "ports"} if pod_request.daemon else set())
    parts = (*containers, *init_containers, pod_request.spec)
    ignored_fields = [field for part in parts for field, value in part.items() if value and field in ignored]
    if pod_request.patches:
        ignored_fields.append("podSpecPatch")
    return StepPlan(
        init=init_commands,
        own=[command for command in commands if command.name in pod_request.own],
        sidecars=[command for command in commands if command.name not in pod_request.own],
        working_dir=working_dir,
        shared_paths=shared_paths(
            (Path(working_dir, name) for name in pod_request.output_paths), (Path(working_dir, name) for name in trees)
        ),
        volumes=volumes,
        deadline_seconds=pod_request.spec.get("activeDeadlineSeconds"),
        ignored_fields=ignored_fields,
    )


def require_no_secrets(part: object) -> None:
    if needed := secrets_needed(part):
        raise pod_fields.cannot_honour(f"the Secret '{min(needed)[0]}'")
