"""From a pod as the API server sends it to the few facts that bear on its node."""

from datetime import datetime, timedelta

import msgspec
from msgspec import Struct

from tiphys.controller.kube.client.objects import ObjectMeta
from tiphys.controller.kube.pod_spec.manifest import (
    DAEMON_ANNOTATION,
    NETWORK_PROBE_SUFFIX,
    REPORTER_ANNOTATION,
    STAMP_ANNOTATION,
)
from tiphys.controller.kube.pods.resources_duration import usage_of
from tiphys.controller.kube.pods.start_errors import as_from_executor
from tiphys.controller.model.pods import (
    INIT,
    KILLED_CODES,
    MAIN,
    PROGRESS_ANNOTATION,
    PULL_FAILURES,
    WAIT,
    CollectedOutputs,
    Container,
    Exit,
    Pod,
    parse_progress,
)
from tiphys.controller.model.times import time_of


class _Part(Struct, rename="camel", frozen=True):
    pass


class _Resources(_Part, frozen=True):
    limits: dict[str, str] = {}
    requests: dict[str, str] = {}


class _Container(_Part, frozen=True):
    name: str
    image: str = ""
    resources: _Resources = _Resources()


class _Claim(_Part, frozen=True):
    claim_name: str = ""


class _Volume(_Part, frozen=True):
    name: str = ""
    persistent_volume_claim: _Claim | None = None
    ephemeral: _Part | None = None


class _Gate(_Part, frozen=True):
    name: str = ""


class _Spec(_Part, frozen=True):
    containers: list[_Container] = []
    init_containers: list[_Container] = []
    node_name: str = ""
    active_deadline_seconds: int | None = None
    resources: _Resources = _Resources()
    volumes: list[_Volume] = []
    scheduling_gates: list[_Gate] = []
    scheduler_name: str = ""


class _Detail(_Part, frozen=True):
    reason: str = ""
    message: str = ""
    exit_code: int = 0
    started_at: datetime | None = None
    finished_at: datetime | None = None


class _ContainerState(_Part, frozen=True):
    waiting: _Detail | None = None
    running: _Detail | None = None
    terminated: _Detail | None = None


class _ContainerStatus(_Part, frozen=True):
    name: str
    state: _ContainerState = _ContainerState()
    last_state: _ContainerState = _ContainerState()
    ready: bool = False
    image_id: str = msgspec.field(default="", name="imageID")


class _Condition(_Part, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class _Status(_Part, frozen=True):
    phase: str = "Pending"
    reason: str = ""
    message: str = ""
    pod_ip: str = msgspec.field(default="", name="podIP")
    start_time: datetime | None = None
    conditions: list[_Condition] = []
    init_container_statuses: list[_ContainerStatus] = []
    container_statuses: list[_ContainerStatus] = []


class ApiPod(_Part, frozen=True):
    """The fields of a Pod that Tiphys reads."""

    metadata: ObjectMeta
    spec: _Spec
    status: _Status = _Status()

    def ending_of(self, container: str) -> _Detail | None:
        return next((each.state.terminated for each in self.status.container_statuses if each.name == container), None)

    @property
    def reporter(self) -> str:
        """The container that hands the outputs over."""
        return self.metadata.annotations.get(REPORTER_ANNOTATION, WAIT)

    @property
    def is_network_probe(self) -> bool:
        return self.metadata.annotations.get(STAMP_ANNOTATION, "").endswith(NETWORK_PROBE_SUFFIX)

    @property
    def created(self) -> int:
        return time_of(self.metadata.creation_timestamp) if self.metadata.creation_timestamp else 0

    @property
    def workflow_uid(self) -> str:
        return next((owner.uid for owner in self.metadata.owner_references if owner.kind == "Workflow"), "")

    @property
    def workflow_name(self) -> str:
        return next((owner.name for owner in self.metadata.owner_references if owner.kind == "Workflow"), "")

    @property
    def claims(self) -> list[str]:
        """The PersistentVolumeClaims that it mounts."""
        volumes = self.spec.volumes
        named = [each.persistent_volume_claim.claim_name for each in volumes if each.persistent_volume_claim]
        return named + [f"{self.metadata.name}-{each.name}" for each in volumes if each.ephemeral]

    @property
    def is_in_trouble(self) -> bool:
        """Whether it has failed, or is being deleted before it has succeeded."""
        if self.status.phase == "Succeeded":
            return False
        return bool(self.status.phase == "Failed" or self.metadata.deletion_timestamp or self.failed_container)

    @property
    def failed_container(self) -> str:
        # An init container that was stopped is a native sidecar.
        init = [each for each in self.status.init_container_statuses if not _was_stopped(each.state.terminated)]
        statuses = *init, *self.status.container_statuses
        failed = [each.name for each in statuses if each.state.terminated and each.state.terminated.exit_code]
        is_overdue = self.status.reason == "DeadlineExceeded" and self.ending_of(MAIN)  # It may have caught the signal.
        return MAIN if MAIN in failed or (is_overdue and not failed) else next(iter(failed), "")


def _was_stopped(ending: _Detail | None) -> bool:
    return ending is not None and ending.exit_code in KILLED_CODES and ending.reason != "OOMKilled"


decode_pod = msgspec.json.Decoder(ApiPod).decode


def summarize_pod(
    pod: ApiPod,
    collected: CollectedOutputs | None = None,
    last_output: str = "",
    adopted: bool = False,
    progress: str = "",
) -> Pod:
    """Nothing on a pod that was `adopted` from Argo says that it is not a daemon. `progress` is from `wait`'s log."""
    status = pod.status
    metadata = pod.metadata
    conditions = {(condition.type, condition.status): condition for condition in status.conditions}
    unscheduled = conditions.get(("PodScheduled", "False"))
    scheduled = conditions.get(("PodScheduled", "True"))
    disruption = conditions.get(("DisruptionTarget", "True"))
    reported = collected.progress if collected else "", progress, metadata.annotations.get(PROGRESS_ANNOTATION, "")
    failed = pod.failed_container if last_output else ""
    return Pod(
        uid=metadata.uid,
        phase=status.phase,
        containers=(
            *(_container(each, pod, init=True) for each in status.init_container_statuses),
            *(
                _container(each, pod, False, last_output if each.name == failed else "")
                for each in status.container_statuses
            ),
        ),
        host=pod.spec.node_name,
        ip=status.pod_ip if (adopted or DAEMON_ANNOTATION in metadata.annotations) and _is_ready(status) else "",
        reason=status.reason,
        message=status.message,
        unschedulable=unscheduled.message if unscheduled and unscheduled.reason == "Unschedulable" else "",
        disruption=f"{disruption.reason}: {disruption.message}" if disruption else "",
        overdue=_is_overdue(pod),
        deletion_grace=metadata.deletion_grace_period_seconds if metadata.deletion_timestamp else None,
        collected=collected,
        usage=_usage(pod),
        last_output=last_output,
        progress=next(filter(parse_progress, reported), ""),
        scheduled=_time(scheduled.last_transition_time if scheduled else None),
        gates=tuple(gate.name for gate in pod.spec.scheduling_gates),
        scheduler=""
        if pod.spec.node_name or pod.spec.scheduler_name == "default-scheduler"
        else pod.spec.scheduler_name,
    )


def _is_ready(status: _Status) -> bool:
    return status.phase == "Running" and all(each.ready for each in status.container_statuses)


def _container(status: _ContainerStatus, pod: ApiPod, init: bool, output: str = "") -> Container:
    name = status.name
    image_id = "" if name in (INIT, WAIT) else status.image_id
    waiting = status.state.waiting
    ended = status.state.terminated
    if ended:
        message = "" if name == pod.reporter and ended.exit_code == 0 else ended.message
        # The kubelet says the same of a container that it has lost track of, but then with a last state.
        never_ran = ended.reason == "ContainerStatusUnknown" and not (ended.started_at or status.last_state.terminated)
        exit = Exit(ended.exit_code, ended.reason, message, never_ran)
        limits = pod.spec.resources.limits | _spec_of(pod, name).resources.limits if ended.exit_code else {}
        return Container(
            name,
            init,
            exit=exit if init else as_from_executor(exit, output),
            started=_time(ended.started_at),
            finished=_time(ended.finished_at),
            image_id=image_id,
            memory_limit=limits.get("memory", ""),
        )
    if waiting:
        image = _spec_of(pod, name).image if waiting.reason in PULL_FAILURES else ""
        return Container(name, init, waiting.reason or "Waiting", waiting.message, image=image)
    running = status.state.running
    return Container(name, init, started=_time(running.started_at if running else None), image_id=image_id)


def _spec_of(pod: ApiPod, container: str) -> _Container:
    listed = *pod.spec.containers, *pod.spec.init_containers
    return next((each for each in listed if each.name == container), _Container(container))


def _time(time: datetime | None) -> int:
    """A container that never started has the epoch as its start."""
    return max(time_of(time), 0) if time else 0


def _usage(pod: ApiPod) -> dict[str, int]:
    status = pod.status
    if not any(each.state.terminated for each in status.container_statuses):
        return {}
    asked = {c.name: c.resources.limits | c.resources.requests for c in pod.spec.init_containers + pod.spec.containers}
    endings = (
        (each.name, each.state.terminated) for each in status.init_container_statuses + status.container_statuses
    )
    return usage_of(
        (asked.get(name, {}), int((end.finished_at - end.started_at).total_seconds()))
        for name, end in endings
        if end and end.finished_at and end.started_at and end.started_at.year > 1970
    )


def _is_overdue(pod: ApiPod) -> bool:
    main = pod.ending_of(MAIN)
    start = pod.status.start_time
    seconds = pod.spec.active_deadline_seconds
    if not (main and main.finished_at and start and seconds):
        return False
    return main.finished_at >= start + timedelta(seconds=seconds)
