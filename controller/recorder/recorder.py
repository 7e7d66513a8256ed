"""Taking what two watches say, one thing at a time, to the recording that it concerns."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from tiphys.controller.kube.pods.parse import ApiPod, summarize_pod
from tiphys.controller.model.events.recorded import PodSeen
from tiphys.controller.model.names import NODE_NAME_ANNOTATION
from tiphys.controller.recorder.cache import Shelf
from tiphys.controller.recorder.diff import Recording
from tiphys.controller.recorder.parse import ApiWorkflow, admission_of
from tiphys.store.errors import LogCorrupt, LogUnavailable

# A pod may be heard of before its Workflow is, or may have outlived it.
EARLY_SIGHTINGS_KEPT = 2000

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Sighting:
    time: int
    object: ApiWorkflow | ApiPod
    removed: bool = False
    after_gap: bool = False

    @property
    def workflow_uid(self) -> str:
        return self.object.workflow_uid if isinstance(self.object, ApiPod) else self.object.metadata.uid


@dataclass(frozen=True, slots=True)
class Listing:
    """The start or the end of a list of everything, of which whatever is known and left out has gone."""

    time: int
    of: type[ApiWorkflow] | type[ApiPod]
    complete: bool


@dataclass(frozen=True, slots=True)
class OutputRead:
    time: int
    pod: ApiPod
    text: str


News = Sighting | Listing | OutputRead


class Recorder:
    def __init__(self, shelf: Shelf, on_failure: Callable[[ApiPod], object]) -> None:
        """`on_failure` gets a pod in which a container has just been seen to fail."""
        self._shelf, self._on_failure = shelf, on_failure
        self._early: dict[str, list[Sighting]] = {}  # By the workflow's UID, oldest first.
        self._early_count = 0
        self._unlisted_workflows: set[str] = set()
        self._unlisted_pods: dict[str, str] = {}  # Each one's workflow, by UID.
        self._is_starting, self._listing_pods = True, False

    async def take(self, batch: list[News]) -> None:
        """Return once what it changed is in the log."""
        for news in batch:
            if isinstance(news, Listing):
                await self._listing(news)
            else:
                await self._guarded(news)
                if self._shelf.must_commit:
                    await self._shelf.commit()
        await self._shelf.commit()

    async def _guarded(self, news: Sighting | OutputRead) -> None:
        uid = news.workflow_uid if isinstance(news, Sighting) else news.pod.workflow_uid
        try:
            recording = await self._shelf.find(uid)
            if isinstance(news, OutputRead):
                if recording:
                    recording.read_output(news.time, news.pod.metadata.uid, news.text)
            elif isinstance(news.object, ApiWorkflow):
                await self._workflow(recording, news, news.object)
            else:
                self._pod(recording, news, news.object)
        except (LogUnavailable, LogCorrupt):
            raise
        except Exception:  # Its next sighting starts again from the log.
            logger.exception("a sighting of the workflow with UID %s cannot be recorded", uid)
            await self._shelf.commit()
            self._shelf.forget(uid)

    async def _workflow(self, recording: Recording | None, news: Sighting, workflow: ApiWorkflow) -> None:
        self._unlisted_workflows.discard(news.workflow_uid)
        if not (recording := recording or await self._shelf.begin(news.time, admission_of(workflow))):
            return
        if self._is_starting or (news.after_gap and not recording.over):  # It may be over before the pods are listed.
            self._expect_pods(recording)
        recording.saw_workflow(news.time, workflow, news.after_gap)
        for early in self._take_early(news.workflow_uid):
            await self._guarded(early)
        if news.removed:
            recording.lost_workflow(news.time, after_gap=False)

    def _pod(self, recording: Recording | None, news: Sighting, pod: ApiPod) -> None:
        metadata = pod.metadata
        self._unlisted_pods.pop(metadata.uid, None)
        if not (news.workflow_uid and (node := metadata.annotations.get(NODE_NAME_ANNOTATION))):
            return  # Argo's agents and artifact collectors are no node's.
        if not recording:
            self._keep_early(news)
            return
        has_failed = recording.saw_pod(news.time, PodSeen(node, metadata.name, summarize_pod(pod), news.after_gap))
        if news.removed:
            recording.lost_pod(news.time, metadata.uid, after_gap=False)
        elif has_failed:
            self._on_failure(pod)

    def _keep_early(self, news: Sighting) -> None:
        self._early.setdefault(news.workflow_uid, []).append(news)
        self._early_count += 1
        if self._early_count > EARLY_SIGHTINGS_KEPT:
            self._take_early(next(iter(self._early)))

    def _take_early(self, uid: str) -> list[Sighting]:
        sightings = self._early.pop(uid, [])
        self._early_count -= len(sightings)
        return sightings

    def _expect_pods(self, recording: Recording) -> None:
        """In the next list. One that is under way may have shown them already."""
        if not self._listing_pods:
            self._unlisted_pods |= dict.fromkeys(recording.pods_present(), recording.state.workflow.uid)

    async def _listing(self, news: Listing) -> None:
        await self._shelf.commit()  # So that `open` is up to date.
        if news.of is ApiWorkflow and not news.complete:
            self._unlisted_workflows = set(self._shelf.open)
        elif news.of is ApiWorkflow:
            while self._unlisted_workflows:
                if recording := await self._shelf.find(self._unlisted_workflows.pop()):
                    self._expect_pods(recording)
                    recording.lost_workflow(news.time, after_gap=True)
        elif not news.complete:
            self._is_starting = self._listing_pods = False
            for recording in self._shelf.in_memory():
                self._expect_pods(recording)
            self._listing_pods = True
        else:
            self._listing_pods = False
            await self._lose_unlisted_pods(news.time)

    async def _lose_unlisted_pods(self, time: int) -> None:
        by_workflow: dict[str, list[str]] = {}
        for pod, workflow in self._unlisted_pods.items():
            by_workflow.setdefault(workflow, []).append(pod)
        self._unlisted_pods = {}
        for workflow, pods in by_workflow.items():
            if recording := await self._shelf.find(workflow):
                for pod in pods:
                    recording.lost_pod(time, pod, after_gap=True)
                await self._shelf.commit()  # Or all of them would be in memory at once.
