"""From the pod that a step asks for to all that stands in for it, or a refusal that names the field."""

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

_ALWAYS_THERE = ("/tmp", "/dev/shm")  # Often mounted only to have somewhere to write.


@dataclass(frozen=True, slots=True)
class StepPlan:
    first: list[Command]  # Init containers.
    own: list[Command]  # None for a task.
    sidecars: list[Command]
    working_dir: str  # Of `main`. Relative inputs and outputs start there.
    shared_paths: dict[Path, bool]  # Those outside the step's own folder, and whether each may be a folder.
    volumes: list[str]
    deadline_seconds: int | None
    unapplied: list[str]  # Fields that have a meaning only on a cluster.


def plan_for(effect_request: EffectRequest, pod_request: PodRequest, given: LocalObjects) -> StepPlan:
    before = pod_request.spec.get("initContainers", [])
    beside = [
        each for each in pod_request.spec["containers"] if not (pod_request.helper_action and each.get("name") == MAIN)
    ]
    pod_fields.require_only(pod_fields.OF_A_POD, pod_request.spec)
    for patch in pod_request.patches:
        pod_fields.require_idle(patch)
    require_no_secrets(
        to_plain([pod_request.inputs, pod_request.artifacts, pod_request.logs, pod_request.helper_action])
    )
    first, others = (
        [command_for(each, effect_request, pod_request, given) for each in part] for part in (before, beside)
    )
    mounts = [mount for each in before + beside for mount in each.get("volumeMounts") or ()]
    volumes = [
        path
        for path in pod_fields.scratch_paths(mounts, pod_request.spec.get("volumes", ()))
        if path not in _ALWAYS_THERE
    ]
    working_dir = next((command.working_dir for command in others if command.name == MAIN), "")
    trees = [*volumes, *(artifact.get("path", "") for artifact in pod_request.inputs + pod_request.artifacts)]
    idle = pod_fields.OF_THE_CLUSTER - ({"readinessProbe", "ports"} if pod_request.daemon else set())
    unapplied = [k for part in (*beside, *before, pod_request.spec) for k, value in part.items() if value and k in idle]
    return StepPlan(
        first=first,
        own=[command for command in others if command.name in pod_request.own],
        sidecars=[command for command in others if command.name not in pod_request.own],
        working_dir=working_dir,
        shared_paths=shared_paths(
            (Path(working_dir, name) for name in pod_request.output_paths), (Path(working_dir, name) for name in trees)
        ),
        volumes=volumes,
        deadline_seconds=pod_request.spec.get("activeDeadlineSeconds"),
        unapplied=unapplied + ["podSpecPatch"] * bool(pod_request.patches),
    )


def require_no_secrets(part: object) -> None:
    if needed := secrets_needed(part):
        raise pod_fields.cannot_honour(f"the Secret '{min(needed)[0]}'")
