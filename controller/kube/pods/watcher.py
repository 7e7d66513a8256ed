"""Turning what the API server says of pods into observations, in order, for the nodes that asked for them."""

import contextlib
import logging
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import anyio
from anyio.abc import TaskGroup
from msgspec import Raw
from msgspec.structs import replace

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError, NoCluster
from tiphys.controller.kube.client.objects import pod_path
from tiphys.controller.kube.leader_election.vacancy import Vacancy
from tiphys.controller.kube.pod_spec.manifest import FINALIZER, LOCKS_ANNOTATION, STAMP_ANNOTATION
from tiphys.controller.kube.pod_spec.signatures import SIGNATURE_ANNOTATION, signature_for
from tiphys.controller.kube.pods.logs import last_output
from tiphys.controller.kube.pods.outputs import OutputReport, Unread, has_report
from tiphys.controller.kube.pods.parse import ApiPod, decode_pod, facts_of
from tiphys.controller.model.events.workflow import PodGone, PodObserved
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.isolation.error_boundary import with_error_boundary
from tiphys.controller.service.runtime import EffectRequest

# A pod whose labels were tampered with has left the watch, and is polled instead.
POLL_SECONDS = 2.0
READS_AT_ONCE = 8  # Of each kind, in each namespace.
MOST_HELD_BACK = 16
HOLD_BACK_SECONDS = 2.0  # After this, a node says that it waits for its outputs.
LAST_TRIES_SECONDS = 15.0  # For the report of a pod whose containers the kubelet is removing.
MOST_PROBLEMS_TOLD = 5  # Each is logged, and an error may name another port every time.

logger = logging.getLogger(__name__)


def key_of(effect_request: EffectRequest) -> str:
    return effect_request.adopted or effect_request.stamp


def _loses_its_containers(pod: ApiPod) -> bool:
    """The kubelet keeps no log of a pod that is deleted or evicted, or that a node's shutdown ends."""
    return bool(pod.metadata.deletion_timestamp) or pod.status.reason not in ("", "DeadlineExceeded")


@dataclass(slots=True, eq=False)
class WatchedPod:
    effect_request: EffectRequest
    uid: str | None = None
    in_doubt: bool = False  # It may have been created without our hearing of it.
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
    last_output: str | None = None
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

    def is_as_ordered(self, pod: ApiPod) -> bool:
        """For as long as its UID is not known. Whoever may create pods can forge everything but the signature."""
        metadata, effect_request = pod.metadata, self.effect_request
        identity = metadata.namespace, metadata.name, metadata.annotations.get(STAMP_ANNOTATION), pod.workflow_uid
        if identity != (
            effect_request.workflow.namespace,
            effect_request.name,
            effect_request.stamp,
            effect_request.workflow.uid,
        ):
            return False
        if self.was_refused and not self.in_doubt:
            self.imitation = metadata.uid
        if metadata.uid == self.imitation:
            return False
        cannot_be_checked = self.may_be_inherited and effect_request.workflow.signing is None
        return cannot_be_checked or metadata.annotations.get(SIGNATURE_ANNOTATION) == signature_for(effect_request)


class PodWatcher:
    def __init__(
        self,
        api: Api,
        tasks: TaskGroup,
        on_first_list: Callable[[ApiPod], None],
        on_room: Callable[[str], None],
        lines: int,
    ) -> None:
        """`on_room` gets a namespace whose quota may have eased. `lines` is how much of a failed pod's log to keep."""
        self.followed: dict[str, WatchedPod] = {}  # By `key_of`.
        self.owners_at_start: set[str] = set()  # Workflows that had pods which our log does not know.
        self.vacancy = Vacancy()
        self.caught_up = anyio.Event()
        self._api, self._tasks, self._on_room = api, tasks, on_room
        self._orphan_handlers: list[Callable[[ApiPod], None]] = []
        self._on_first_list = on_first_list
        self._unlisted: dict[str, WatchedPod] = {}
        self._lines, self._listing = lines, False
        self._reads = weakref.WeakValueDictionary[tuple[str, str], anyio.Semaphore]()

    def add_orphan_handler(self, handler: Callable[[ApiPod], None]) -> None:
        """It is called for each version of a pod of ours that no node is tracking."""
        self._orphan_handlers.append(handler)

    def follow(self, effect_request: EffectRequest) -> WatchedPod:
        return self.followed.setdefault(
            key_of(effect_request), WatchedPod(effect_request, effect_request.adopted or None)
        )

    def forget(self, uid: str) -> None:
        for key in [key for key, each in self.followed.items() if each.uid == uid]:
            del self.followed[key]

    def listing(self) -> None:
        self._listing = True
        self._unlisted = {stamp: each for stamp, each in self.followed.items() if each.uid and each.watched}

    async def listed(self) -> None:
        for followed in self._unlisted.values():
            self._look_for(followed, after_gap=True)
        self._unlisted, self._listing = {}, False
        self.caught_up.set()

    def failed(self, error: ApiError) -> None:
        if not self.caught_up.is_set() and error.status in (401, 403):
            raise NoCluster(f"cannot list pods: {error}")

    async def changed(self, raw: Raw, removed: bool) -> None:
        pod = decode_pod(raw)
        stamp = pod.metadata.annotations.get(STAMP_ANNOTATION, "")
        if removed or pod.status.phase in ("Succeeded", "Failed"):
            self._on_room(pod.metadata.namespace)
        followed = self.followed.get(pod.metadata.uid) or self.followed.get(stamp)
        if not self.caught_up.is_set():
            self._on_first_list(pod)
        if followed is None:
            if not self.caught_up.is_set():
                self.owners_at_start.add(pod.workflow_uid)
            is_ours = stamp or FINALIZER in pod.metadata.finalizers or LOCKS_ANNOTATION in pod.metadata.annotations
            if is_ours and not removed:
                for handler in self._orphan_handlers:
                    handler(pod)
        elif self.on_update(followed, pod, after_gap=self._listing):
            self._unlisted.pop(key_of(followed.effect_request), None)
            if removed:
                self._look_for(followed, after_gap=False)
            else:
                followed.watched = True

    def on_update(self, followed: WatchedPod, pod: ApiPod, after_gap: bool = False) -> bool:
        """Whether it is the pod that was asked for. Replies and the watch race, so only a later version is told."""
        metadata = pod.metadata
        if followed.uid is None and not self.vacancy.covers(pod.created) and followed.is_as_ordered(pod):
            followed.uid = metadata.uid
        if followed.uid != metadata.uid:
            return False
        if (version := int(metadata.resource_version)) > followed.version:
            followed.version, followed.in_doubt = version, False
            followed.scheduled, followed.terminal = (
                bool(pod.spec.node_name),
                pod.status.phase in ("Succeeded", "Failed"),
            )
            self._submit(followed, pod, after_gap)
        return True

    def _submit(self, followed: WatchedPod, pod: ApiPod | None, after_gap: bool) -> None:
        effect_request, adopted = followed.effect_request, bool(followed.effect_request.adopted)
        if followed.held_back is not None:
            if len(followed.held_back) >= MOST_HELD_BACK:  # As if the watch had skipped it.
                followed.held_back.pop()
            followed.held_back.append((pod, after_gap))
            return
        if pod is None:
            followed.latest = None
            effect_request.submit(PodGone(effect_request.node, after_gap, followed.uid or ""))
            return
        if is_new := followed.report is None and has_report(pod, adopted):
            followed.report = OutputReport(pod, adopted)
        report = followed.report
        followed.latest = pod if report and not report.collected else None
        if (is_new and followed.latest) or self._lacks_output(followed, pod):
            followed.held_back = deque([(pod, after_gap)])
            self._tasks.start_soon(self._fetch_and_tell, followed, pod, report if is_new and followed.latest else None)
            return
        facts = facts_of(pod, report.collected if report else None, followed.last_output or "", adopted)
        if report and not report.collected:
            facts = replace(facts, unread=f"{report.place}: {followed.unread or 'no answer yet'}")
        effect_request.submit(PodObserved(effect_request.node, facts, after_gap))

    def _lacks_output(self, followed: WatchedPod, pod: ApiPod) -> bool:
        return followed.last_output is None and bool(self._lines and pod.failed_container)

    def _place_to_read(self, followed: WatchedPod, kind: str) -> anyio.Semaphore:
        """Reads that hang hold up only others of their kind, and only in their own namespace."""
        return self._reads.setdefault(
            (followed.effect_request.workflow.namespace, kind), anyio.Semaphore(READS_AT_ONCE)
        )

    @with_error_boundary
    async def _fetch_and_tell(self, followed: WatchedPod, pod: ApiPod, report: OutputReport | None) -> None:
        if report:
            self._tasks.start_soon(self._collect, followed, report, tried := anyio.Event())
            with anyio.move_on_after(HOLD_BACK_SECONDS):
                await tried.wait()
        if self._lacks_output(followed, pod):
            async with self._place_to_read(followed, "last output"):
                followed.last_output = await last_output(self._api, pod, self._lines)
        held_back, followed.held_back = followed.held_back, None
        for news in held_back or ():
            self._submit(followed, *news)

    @with_error_boundary
    async def _collect(self, followed: WatchedPod, report: OutputReport, done: anyio.Event) -> None:
        """For as long as the pod exists, and its node has a use for the report."""
        backoff, problems, give_up_at = Backoff(), 0, None
        while (
            not report.collected and followed.latest and self.followed.get(key_of(followed.effect_request)) is followed
        ):
            if give_up_at is None and _loses_its_containers(followed.latest):
                give_up_at = anyio.current_time() + LAST_TRIES_SECONDS
            try:
                async with self._place_to_read(followed, "log" if report.is_in_log else "result"):
                    report.collected = await report.read(self._api)
            except Unread as problem:
                if give_up_at is not None and anyio.current_time() > give_up_at and not problem.is_safe:
                    report.collected = report.lost(problem)
                    break
                if str(problem) != followed.unread and problems < MOST_PROBLEMS_TOLD:
                    followed.unread, problems = str(problem), problems + 1
                    self._tell_again(followed)
                await backoff.wait()
        if report.collected:
            self._tell_again(followed)
        done.set()

    def _tell_again(self, followed: WatchedPod) -> None:
        if followed.latest and followed.held_back is None:
            self._submit(followed, followed.latest, after_gap=False)

    def _look_for(self, followed: WatchedPod, after_gap: bool) -> None:
        if followed.watched:
            followed.watched = False
            self._tasks.start_soon(self._poll, followed, after_gap)

    @with_error_boundary
    async def _poll(self, followed: WatchedPod, after_gap: bool) -> None:
        """A pod is missing only when a direct read says so."""
        while not followed.watched and key_of(followed.effect_request) in self.followed:
            try:
                async with self._place_to_read(followed, "pod"):
                    raw = await self._api.find(followed.path)
            except ApiError as error:
                logger.warning("looking for pod %s: %s", followed.effect_request.name, error)
            else:
                if raw is None or not self.on_update(followed, decode_pod(raw)):
                    self._submit(followed, None, after_gap)
                    return
            await anyio.sleep(POLL_SECONDS)
