"""Passing the events of the two watches, one at a time, to the recordings that they concern."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from tiphys.controller.kube.pods.parse import ApiPod, summarize_pod
from tiphys.controller.model.events.recorded import PodSeen
from tiphys.controller.model.events.workflow import WarningObserved
from tiphys.controller.model.names import NODE_NAME_ANNOTATION
from tiphys.controller.recorder.cache import RecordingCache
from tiphys.controller.recorder.diff import Recording
from tiphys.controller.recorder.parse import ApiWorkflow, admission_of
from tiphys.store.errors import LogCorrupt, LogUnavailable

# A pod may be seen before its Workflow is, or may have outlived it.
MAX_EARLY_POD_EVENTS = 2000

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ObjectSeen:
    """One watch event, or one item of a list, in which case `after_gap` is set."""

    time: int
    object: ApiWorkflow | ApiPod
    removed: bool = False
    after_gap: bool = False

    @property
    def workflow_uid(self) -> str:
        return self.object.workflow_uid if isinstance(self.object, ApiPod) else self.object.metadata.uid


@dataclass(frozen=True, slots=True)
class ListBoundary:
    """The start or the end of a list of everything, of which whatever is known and left out has gone."""

    time: int
    of: type[ApiWorkflow] | type[ApiPod]
    complete: bool


@dataclass(frozen=True, slots=True)
class EvidenceRead:
    """The last lines of a failed container's log, and what is wrong with its Kubernetes node."""

    time: int
    workflow_uid: str
    pod_uid: str
    output: str
    output_of: str = ""
    host_conditions: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class WarningSeen:
    time: int
    workflow_uid: str
    warning: WarningObserved


RecorderInput = ObjectSeen | ListBoundary | EvidenceRead | WarningSeen


class Recorder:
    """Records batches of input in order. A fault in one workflow's costs only that input; one of the log is raised."""

    def __init__(
        self,
        cache: RecordingCache,
        on_failure: Callable[[ApiPod], object],
        on_pod: Callable[[ObjectSeen, ApiPod], object] = lambda *_: None,
    ) -> None:
        """`on_failure` gets a pod that has just been seen to fail, and `on_pod` each version that is recorded."""
        self._cache = cache
        self._on_failure = on_failure
        self._on_pod_recorded = on_pod
        self._early: dict[str, list[ObjectSeen]] = {}  # By the workflow's UID, oldest first.
        self._early_count = 0
        self._unlisted_workflows: set[str] = set()
        self._unlisted_pods: dict[str, str] = {}  # Each one's workflow, by UID.
        self._is_starting = True
        self._listing_pods = False

    async def take(self, batch: list[RecorderInput]) -> None:
        """Return once what it changed is in the log."""
        for item in batch:
            if isinstance(item, ListBoundary):
                await self._on_list_boundary(item)
            else:
                await self._record(item)
                if self._cache.must_commit:
                    await self._cache.commit()
        await self._cache.commit()

    async def _record(self, item: ObjectSeen | EvidenceRead | WarningSeen) -> None:
        uid = item.workflow_uid
        try:
            recording = await self._cache.find(uid)
            if isinstance(item, EvidenceRead):
                if recording:
                    recording.read_evidence(item.time, item.pod_uid, item.output, item.output_of, item.host_conditions)
            elif isinstance(item, WarningSeen):
                if recording:
                    recording.saw_warning(item.time, item.warning)
            elif isinstance(item.object, ApiWorkflow):
                await self._on_workflow(recording, item, item.object)
            else:
                self._on_pod(recording, item, item.object)
        except (LogUnavailable, LogCorrupt):
            raise
        except Exception:  # Its next watch event starts again from the log.
            logger.exception("a watch event about the workflow with UID %s cannot be recorded", uid)
            await self._cache.commit()
            self._cache.forget(uid)

    async def _on_workflow(self, recording: Recording | None, item: ObjectSeen, workflow: ApiWorkflow) -> None:
        self._unlisted_workflows.discard(item.workflow_uid)
        if not (recording := recording or await self._cache.begin(item.time, admission_of(workflow))):
            return
        if self._is_starting or (item.after_gap and not recording.over):  # It may be over before the pods are listed.
            self._expect_pods(recording)
        recording.saw_workflow(item.time, workflow, item.after_gap)
        for early in self._take_early(item.workflow_uid):
            await self._record(early)
        if item.removed:
            recording.lost_workflow(item.time, after_gap=False)

    def _on_pod(self, recording: Recording | None, item: ObjectSeen, pod: ApiPod) -> None:
        metadata = pod.metadata
        self._unlisted_pods.pop(metadata.uid, None)
        if not (item.workflow_uid and (node := metadata.annotations.get(NODE_NAME_ANNOTATION))):
            return  # Argo's agents and artifact collectors are no node's.
        if not recording:
            self._keep_early(item)
            return
        has_failed = recording.saw_pod(item.time, PodSeen(node, metadata.name, summarize_pod(pod), item.after_gap))
        self._on_pod_recorded(item, pod)
        if item.removed:
            recording.lost_pod(item.time, metadata.uid, after_gap=False)
        elif has_failed:
            self._on_failure(pod)

    def _keep_early(self, item: ObjectSeen) -> None:
        self._early.setdefault(item.workflow_uid, []).append(item)
        self._early_count += 1
        if self._early_count > MAX_EARLY_POD_EVENTS:
            self._take_early(next(iter(self._early)))

    def _take_early(self, uid: str) -> list[ObjectSeen]:
        events = self._early.pop(uid, [])
        self._early_count -= len(events)
        return events

    def _expect_pods(self, recording: Recording) -> None:
        """In the next list. One that is under way may have shown them already."""
        if not self._listing_pods:
            self._unlisted_pods |= dict.fromkeys(recording.pods_present(), recording.state.workflow.uid)

    async def _on_list_boundary(self, item: ListBoundary) -> None:
        await self._cache.commit()  # So that `open` is up to date.
        if item.of is ApiWorkflow and not item.complete:
            self._unlisted_workflows = set(self._cache.open)
        elif item.of is ApiWorkflow:
            while self._unlisted_workflows:
                if recording := await self._cache.find(self._unlisted_workflows.pop()):
                    self._expect_pods(recording)
                    recording.lost_workflow(item.time, after_gap=True)
        elif not item.complete:
            self._is_starting = self._listing_pods = False
            for recording in self._cache.in_memory():
                self._expect_pods(recording)
            self._listing_pods = True
        else:
            self._listing_pods = False
            await self._lose_unlisted_pods(item.time)

    async def _lose_unlisted_pods(self, time: int) -> None:
        by_workflow: dict[str, list[str]] = {}
        for pod, workflow in self._unlisted_pods.items():
            by_workflow.setdefault(workflow, []).append(pod)
        self._unlisted_pods = {}
        for workflow, pods in by_workflow.items():
            if recording := await self._cache.find(workflow):
                for pod in pods:
                    recording.lost_pod(time, pod, after_gap=True)
                await self._cache.commit()  # Or all of them would be in memory at once.
