"""Turning what the API server says of pods into observations, in order, for the nodes that asked for them."""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import anyio
from anyio.abc import TaskGroup
from msgspec import Raw

from controller.kube.api import Api, ApiError, NoCluster, path_of
from controller.kube.last_output import last_output
from controller.kube.manifests import FINALIZER, STAMP_ANNOTATION
from controller.kube.pod_reading import ApiPod, decode_pod, facts_of
from controller.kube.pod_reports import fetch_report, has_report, inline_report
from controller.model.events import PodGone, PodObserved
from controller.model.pods import Collected
from controller.service.containing import contained_task
from controller.service.runtime import Order

# A pod whose labels were tampered with has left the watch, and is polled instead.
POLL_SECONDS = 2.0
READS_AT_ONCE = 16
MOST_HELD_BACK = 16

logger = logging.getLogger(__name__)


def key_of(order: Order) -> str:
    return order.adopted or order.stamp


def pod_path(namespace: str, name: str = "") -> str:
    return path_of("/api/v1", "pods", namespace, name)


@dataclass(slots=True, eq=False)
class Followed:
    order: Order
    uid: str | None = None
    in_doubt: bool = False  # It may have been created without our hearing of it.
    doubted_at: float = 0  # When a request to create it last went unanswered.
    version: int = 0
    scheduled: bool = False
    terminal: bool = False
    watched: bool = True  # Whether the watch can be relied on for it.
    collected: Collected | None = None
    last_output: str | None = None
    held_back: deque[tuple[ApiPod | None, bool]] | None = None  # While its report or its output is being fetched.

    @property
    def path(self) -> str:
        return pod_path(self.order.workflow.namespace, self.order.name)


class PodFollower:
    def __init__(
        self, api: Api, tasks: TaskGroup, on_stray: Callable[[ApiPod], None], on_room: Callable[[str], None], lines: int
    ) -> None:
        """`on_stray` gets a stamped pod that nothing follows; `on_room`, a namespace whose quota may have eased."""
        self.followed: dict[str, Followed] = {}  # By `key_of`.
        self.owners_at_start: set[str] = set()  # Workflows that had pods which our log does not know.
        self.caught_up = anyio.Event()
        self._api, self._tasks, self._on_stray, self._on_room = api, tasks, on_stray, on_room
        self._unlisted: dict[str, Followed] = {}
        self._lines, self._listing = lines, False
        self._reads = anyio.Semaphore(READS_AT_ONCE)

    def follow(self, order: Order) -> Followed:
        return self.followed.setdefault(key_of(order), Followed(order, order.adopted or None))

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
        if followed is None:
            if not self.caught_up.is_set():
                self.owners_at_start.add(pod.workflow_uid)
            if (stamp or FINALIZER in pod.metadata.finalizers) and not removed:
                self._on_stray(pod)
        elif self.sighted(followed, pod, after_gap=self._listing):
            self._unlisted.pop(key_of(followed.order), None)
            if removed:
                self._look_for(followed, after_gap=False)
            else:
                followed.watched = True

    def sighted(self, followed: Followed, pod: ApiPod, after_gap: bool = False) -> bool:
        """Whether it is the pod that was asked for. Replies and the watch race, so only a later version is told."""
        metadata, order = pod.metadata, followed.order
        if followed.uid is None:
            identity = metadata.namespace, metadata.name, metadata.annotations.get(STAMP_ANNOTATION)
            is_owned = pod.workflow_uid == order.workflow.uid
            if is_owned and identity == (order.workflow.namespace, order.name, order.stamp):
                followed.uid = metadata.uid
        if followed.uid != metadata.uid:
            return False
        if (version := int(metadata.resource_version)) > followed.version:
            followed.version, followed.in_doubt = version, False
            followed.scheduled, followed.terminal = (
                bool(pod.spec.node_name),
                pod.status.phase in ("Succeeded", "Failed"),
            )
            self._tell(followed, pod, after_gap)
        return True

    def _tell(self, followed: Followed, pod: ApiPod | None, after_gap: bool) -> None:
        order = followed.order
        if followed.held_back is not None:
            if len(followed.held_back) >= MOST_HELD_BACK:  # As if the watch had skipped it.
                followed.held_back.pop()
            followed.held_back.append((pod, after_gap))
        elif pod is None:
            order.tell(PodGone(order.node, after_gap, followed.uid or ""))
        elif self._lacks_report(followed, pod) or self._lacks_output(followed, pod):
            followed.held_back = deque([(pod, after_gap)])
            self._tasks.start_soon(self._fetch_and_tell, followed, pod)
        else:
            facts = facts_of(pod, followed.collected, followed.last_output or "", bool(order.adopted))
            order.tell(PodObserved(order.node, facts, after_gap))

    def _lacks_report(self, followed: Followed, pod: ApiPod) -> bool:
        if followed.collected or not has_report(pod):
            return False
        followed.collected = inline_report(pod)
        return followed.collected is None

    def _lacks_output(self, followed: Followed, pod: ApiPod) -> bool:
        return followed.last_output is None and bool(self._lines and pod.failed_container)

    @contained_task
    async def _fetch_and_tell(self, followed: Followed, pod: ApiPod) -> None:
        async with self._reads:
            if self._lacks_report(followed, pod):
                followed.collected = await fetch_report(self._api, pod)
            if self._lacks_output(followed, pod):
                followed.last_output = await last_output(self._api, pod, self._lines)
        held_back, followed.held_back = followed.held_back, None
        for news in held_back or ():
            self._tell(followed, *news)

    def _look_for(self, followed: Followed, after_gap: bool) -> None:
        if followed.watched:
            followed.watched = False
            self._tasks.start_soon(self._poll, followed, after_gap)

    @contained_task
    async def _poll(self, followed: Followed, after_gap: bool) -> None:
        """A pod is missing only when a direct read says so."""
        while not followed.watched and key_of(followed.order) in self.followed:
            try:
                async with self._reads:
                    raw = await self._api.find(followed.path)
            except ApiError as error:
                logger.warning("looking for pod %s: %s", followed.order.name, error)
            else:
                if raw is None or not self.sighted(followed, decode_pod(raw)):
                    self._tell(followed, None, after_gap)
                    return
            await anyio.sleep(POLL_SECONDS)
