"""Watching pods, and turning their watch events into observations, in order, for the nodes that asked for them."""

import contextlib
import logging
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup
from msgspec import Raw
from msgspec.structs import replace

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError, NoCluster
from tiphys.controller.kube.client.objects import pod_path
from tiphys.controller.kube.leader_election.vacancy import Vacancy
from tiphys.controller.kube.pod_spec.manifest import (
    FINALIZER,
    LIVE_PROGRESS_ANNOTATION,
    LOCKS_ANNOTATION,
    STAMP_ANNOTATION,
)
from tiphys.controller.kube.pod_spec.signatures import SIGNATURE_ANNOTATION, signature_for
from tiphys.controller.kube.pods.evidence import EvidenceGatherer, PodEvidence
from tiphys.controller.kube.pods.logs import printed_progress
from tiphys.controller.kube.pods.outputs import OutputReport, OutputsUnavailable, has_report
from tiphys.controller.kube.pods.parse import ApiPod, decode_pod, summarize_pod
from tiphys.controller.model.events.workflow import PodGone, PodObserved
from tiphys.controller.model.names import COMPLETED_LABEL
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.isolation.error_boundary import with_error_boundary
from tiphys.controller.service.runtime import EffectRequest

# A pod whose labels were tampered with has left the watch, and is polled instead.
POLL_SECONDS = 2.0
# A step's progress is read at this interval at first, then ever more seldom, since each change is logged.
FIRST_PROGRESS_SECONDS = 2.0
MAX_PROGRESS_SECONDS = 30.0
READS_AT_ONCE = 8  # Of each kind, in each namespace.
MAX_HELD_BACK = 16
HOLD_BACK_SECONDS = 2.0  # After this, a node says that it waits for its outputs.
LAST_TRIES_SECONDS = 15.0  # For the report of a pod whose containers the kubelet is removing.
MAX_PROBLEMS_REPORTED = 5  # Each is logged, and an error may name another port every time.

logger = logging.getLogger(__name__)


def key_of(effect_request: EffectRequest) -> str:
    return effect_request.adopted or effect_request.stamp


def _loses_its_containers(pod: ApiPod) -> bool:
    """The kubelet keeps no log of a pod that is deleted or evicted, or that a node's shutdown ends."""
    return bool(pod.metadata.deletion_timestamp) or pod.status.reason not in ("", "DeadlineExceeded")


@dataclass(slots=True, eq=False)
class TrackedPod:
    """What is known of the pod that one node has asked for."""

    effect_request: EffectRequest
    uid: str | None = None
    in_doubt: bool = False  # It may have been created without our knowing.
    may_be_inherited: bool = False  # An earlier process may have created it.
    doubted_at: float = 0  # When a request to create it last went unanswered.
    version: int = 0
    scheduled: bool = False
    terminal: bool = False
    watched: bool = True  # Whether the watch can be relied on for it.
    was_refused: bool = False  # The latest request to create it made no pod.
    imitation: str = ""  # The UID of a pod that appeared under its name meanwhile.
    report: OutputReport | None = None
    unread: str = ""  # Why the report has not been collected.
    latest: ApiPod | None = None  # While that is so, and the pod exists.
    evidence: PodEvidence = field(default_factory=PodEvidence)
    progress: str = ""
    reporting: ApiPod | None = None  # Its latest version, while its `wait` prints the step's progress.
    held_back: deque[tuple[ApiPod | None, bool]] | None = None  # While its report or its output is being fetched.

    @property
    def path(self) -> str:
        return pod_path(self.effect_request.workflow.namespace, self.effect_request.name)

    @contextlib.contextmanager
    def being_created(self) -> Iterator[None]:
        self.was_refused = False
        try:
            yield
        except ApiError as error:
            self.was_refused = not error.uncertain and error.reason != "AlreadyExists"
            raise

    def is_as_requested(self, pod: ApiPod) -> bool:
        """For as long as its UID is not known. Whoever may create pods can forge everything but the signature."""
        metadata = pod.metadata
        effect_request = self.effect_request
        identity = metadata.namespace, metadata.name, metadata.annotations.get(STAMP_ANNOTATION), pod.workflow_uid
        workflow = effect_request.workflow
        if identity != (workflow.namespace, effect_request.name, effect_request.stamp, workflow.uid):
            return False
        if self.was_refused and not self.in_doubt:
            self.imitation = metadata.uid
        if metadata.uid == self.imitation:
            return False
        cannot_be_checked = self.may_be_inherited and effect_request.workflow.signing is None
        return cannot_be_checked or metadata.annotations.get(SIGNATURE_ANNOTATION) == signature_for(effect_request)


class PodWatcher:
    """The `Watcher` of pods.

    It submits each version of a tracked pod to its node, with its outputs once it has ended.
    """

    def __init__(
        self,
        api: Api,
        tasks: TaskGroup,
        vacancy: Vacancy,
        *,
        on_first_list: Callable[[ApiPod], None],
        on_orphan: Callable[[ApiPod], None],
        on_quota_freed: Callable[[str], None],
        gatherer: EvidenceGatherer,
    ) -> None:
        """`on_orphan` gets each version of a pod of ours that no node is tracking.

        `on_quota_freed` gets the namespace of each pod that has ended.
        """
        self.tracked: dict[str, TrackedPod] = {}  # By `key_of`.
        self.owners_at_start: set[str] = set()  # Workflows that had pods which our log does not know.
        self.vacancy = vacancy
        self.caught_up = anyio.Event()
        self._api = api
        self._tasks = tasks
        self._on_quota_freed = on_quota_freed
        self._on_orphan = on_orphan
        self._on_first_list = on_first_list
        self._unlisted: dict[str, TrackedPod] = {}
        self.gatherer = gatherer
        self._listing = False
        self._reads = weakref.WeakValueDictionary[tuple[str, str], anyio.Semaphore]()

    def track(self, effect_request: EffectRequest) -> TrackedPod:
        new = TrackedPod(effect_request, effect_request.adopted or None)
        return self.tracked.setdefault(key_of(effect_request), new)

    def follow(self, tracked: TrackedPod, pod: ApiPod) -> None:
        """Submit a pod that was read directly, and poll it from now on if it is outside the watch."""
        if self.on_update(tracked, pod) and pod.metadata.labels.get(COMPLETED_LABEL) != "false":
            self._start_polling(tracked, after_gap=False)

    def forget(self, uid: str) -> None:
        for key in [key for key, each in self.tracked.items() if each.uid == uid]:
            del self.tracked[key]

    def listing(self) -> None:
        self._listing = True
        self._unlisted = {stamp: each for stamp, each in self.tracked.items() if each.uid and each.watched}

    async def listed(self) -> None:
        for tracked in self._unlisted.values():
            self._start_polling(tracked, after_gap=True)
        self._unlisted = {}
        self._listing = False
        self.caught_up.set()

    def failed(self, error: ApiError) -> None:
        if not self.caught_up.is_set() and error.status in (401, 403):
            raise NoCluster(f"cannot list pods: {error}")

    async def changed(self, raw: Raw, removed: bool) -> None:
        pod = decode_pod(raw)
        stamp = pod.metadata.annotations.get(STAMP_ANNOTATION, "")
        if removed or pod.status.phase in ("Succeeded", "Failed"):
            self._on_quota_freed(pod.metadata.namespace)
        tracked = self.tracked.get(pod.metadata.uid) or self.tracked.get(stamp)
        if not self.caught_up.is_set():
            self._on_first_list(pod)
        if tracked is None:
            if not self.caught_up.is_set():
                self.owners_at_start.add(pod.workflow_uid)
            is_ours = stamp or FINALIZER in pod.metadata.finalizers or LOCKS_ANNOTATION in pod.metadata.annotations
            if is_ours and not removed:
                self._on_orphan(pod)
        elif self.on_update(tracked, pod, after_gap=self._listing):
            self._unlisted.pop(key_of(tracked.effect_request), None)
            if removed:
                self._start_polling(tracked, after_gap=False)
            else:
                tracked.watched = True

    def on_update(self, tracked: TrackedPod, pod: ApiPod, after_gap: bool = False) -> bool:
        """Whether it is the pod that was asked for. Replies and the watch race, so only a later version counts."""
        metadata = pod.metadata
        if tracked.uid is None and not self.vacancy.covers(pod.created) and tracked.is_as_requested(pod):
            tracked.uid = metadata.uid
        if tracked.uid != metadata.uid:
            return False
        if (version := int(metadata.resource_version)) > tracked.version:
            tracked.version = version
            tracked.in_doubt = False
            tracked.scheduled = bool(pod.spec.node_name)
            tracked.terminal = pod.status.phase in ("Succeeded", "Failed")
            self._submit(tracked, pod, after_gap)
        return True

    def _submit(self, tracked: TrackedPod, pod: ApiPod | None, after_gap: bool) -> None:
        effect_request = tracked.effect_request
        adopted = bool(tracked.effect_request.adopted)
        if tracked.held_back is not None:
            if len(tracked.held_back) >= MAX_HELD_BACK:  # As if the watch had skipped it.
                tracked.held_back.pop()
            tracked.held_back.append((pod, after_gap))
            return
        self._note_reporting(tracked, pod)
        if pod is None:
            tracked.latest = None
            effect_request.submit(PodGone(effect_request.node, after_gap, tracked.uid or ""))
            return
        if is_new := tracked.report is None and has_report(pod, adopted):
            tracked.report = OutputReport(pod, adopted)
        report = tracked.report
        tracked.latest = pod if report and not report.collected else None
        if (is_new and tracked.latest) or self.gatherer.is_lacking(tracked.evidence, pod):
            tracked.held_back = deque([(pod, after_gap)])
            self._tasks.start_soon(self._fetch_and_submit, tracked, pod, report if is_new and tracked.latest else None)
            return
        collected = report.collected if report else None
        evidence = tracked.evidence
        facts = summarize_pod(pod, collected, evidence.last_output, adopted, tracked.progress)
        if evidence.host_conditions or evidence.last_output:
            output_of = evidence.last_output and evidence.output_of
            facts = replace(facts, host_conditions=evidence.host_conditions or (), output_of=output_of)
        if report and not report.collected:
            facts = replace(facts, unread=f"{report.source}: {tracked.unread or 'no answer yet'}")
        effect_request.submit(PodObserved(effect_request.node, facts, after_gap))
        self.gatherer.note(evidence, effect_request, pod, facts, tracked.may_be_inherited)

    def _note_reporting(self, tracked: TrackedPod, pod: ApiPod | None) -> None:
        is_live = pod and LIVE_PROGRESS_ANNOTATION in pod.metadata.annotations and pod.status.phase == "Running"
        if is_live and not tracked.reporting:
            self._tasks.start_soon(self._follow_progress, tracked)
        tracked.reporting = pod if is_live else None

    @with_error_boundary
    async def _follow_progress(self, tracked: TrackedPod) -> None:
        delay = FIRST_PROGRESS_SECONDS
        while (pod := tracked.reporting) and self.tracked.get(key_of(tracked.effect_request)) is tracked:
            async with self._read_slot(tracked, "progress"):
                progress = await printed_progress(self._api, pod)
            if progress not in ("", tracked.progress):
                tracked.progress = progress
                if tracked.reporting and tracked.held_back is None:
                    self._submit(tracked, tracked.reporting, after_gap=False)
            await anyio.sleep(delay)
            delay = min(delay * 1.25, MAX_PROGRESS_SECONDS)

    def _read_slot(self, tracked: TrackedPod, kind: str) -> anyio.Semaphore:
        """Reads that hang hold up only others of their kind, and only in their own namespace."""
        namespace = tracked.effect_request.workflow.namespace
        return self._reads.setdefault((namespace, kind), anyio.Semaphore(READS_AT_ONCE))

    @with_error_boundary
    async def _fetch_and_submit(self, tracked: TrackedPod, pod: ApiPod, report: OutputReport | None) -> None:
        if report:
            tried = anyio.Event()
            self._tasks.start_soon(self._collect, tracked, report, tried)
            with anyio.move_on_after(HOLD_BACK_SECONDS):
                await tried.wait()
        if self.gatherer.is_lacking(tracked.evidence, pod):
            await self.gatherer.after_failure(tracked.evidence, tracked.effect_request, pod)
        held_back = tracked.held_back
        tracked.held_back = None
        for version, after_gap in held_back or ():
            self._submit(tracked, version, after_gap)

    @with_error_boundary
    async def _collect(self, tracked: TrackedPod, report: OutputReport, done: anyio.Event) -> None:
        """For as long as the pod exists, and its node has a use for the report."""
        backoff = Backoff()
        problems = 0
        give_up_at = None
        key = key_of(tracked.effect_request)
        while not report.collected and tracked.latest and self.tracked.get(key) is tracked:
            if give_up_at is None and _loses_its_containers(tracked.latest):
                give_up_at = anyio.current_time() + LAST_TRIES_SECONDS
            try:
                async with self._read_slot(tracked, "log" if report.is_in_log else "result"):
                    report.collected = await report.read(self._api)
            except OutputsUnavailable as problem:
                if give_up_at is not None and anyio.current_time() > give_up_at and not problem.is_safe:
                    report.collected = report.lost(problem)
                    break
                if str(problem) != tracked.unread and problems < MAX_PROBLEMS_REPORTED:
                    tracked.unread = str(problem)
                    problems = problems + 1
                    self._submit_again(tracked)
                await backoff.wait()
        if report.collected:
            self._submit_again(tracked)
        done.set()

    def _submit_again(self, tracked: TrackedPod) -> None:
        if tracked.latest and tracked.held_back is None:
            self._submit(tracked, tracked.latest, after_gap=False)

    def _start_polling(self, tracked: TrackedPod, after_gap: bool) -> None:
        if tracked.watched:
            tracked.watched = False
            self._tasks.start_soon(self._poll, tracked, after_gap)

    @with_error_boundary
    async def _poll(self, tracked: TrackedPod, after_gap: bool) -> None:
        """A pod is missing only when a direct read says so."""
        while not tracked.watched and key_of(tracked.effect_request) in self.tracked:
            try:
                async with self._read_slot(tracked, "pod"):
                    raw = await self._api.find(tracked.path)
            except ApiError as error:
                logger.warning("looking for pod %s: %s", tracked.effect_request.name, error)
            else:
                if raw is None or not self.on_update(tracked, decode_pod(raw)):
                    self._submit(tracked, None, after_gap)
                    return
            await anyio.sleep(POLL_SECONDS)
