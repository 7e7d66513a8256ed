"""Turning what the API server says of pods into observations, in order, for the nodes that asked for them."""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup
from msgspec import Raw

from controller.executor.protocol import parse_report
from controller.kube.api import Api, ApiError, NoCluster, path_of
from controller.kube.manifests import STAMP_ANNOTATION
from controller.kube.pod_reading import ApiPod, decode_pod, facts_of
from controller.model.events import PodGone, PodObserved
from controller.model.pods import WAIT, Collected
from controller.service.backoff import Backoff
from controller.service.runtime import Order

# A pod whose labels were tampered with has left the watch, and is polled instead.
POLL_SECONDS = 2.0
READS_AT_ONCE = 16
_REPORT_TRIES = 8
_LONGEST_REPORT = 8 << 20

logger = logging.getLogger(__name__)


def pod_path(namespace: str, name: str = "") -> str:
    return path_of("/api/v1", "pods", namespace, name)


@dataclass(slots=True, eq=False)
class Followed:
    order: Order
    uid: str | None = None
    in_doubt: bool = False  # It may have been created without our hearing of it.
    version: int = 0
    scheduled: bool = False
    terminal: bool = False
    watched: bool = True  # Whether the watch can be relied on for it.
    collected: Collected | None = None
    held_back: deque[ApiPod | PodGone] | None = field(default=None)  # While its report is being fetched.

    @property
    def path(self) -> str:
        return pod_path(self.order.workflow.namespace, self.order.name)


class PodFollower:
    def __init__(
        self, api: Api, tasks: TaskGroup, on_stray: Callable[[ApiPod], None], on_room: Callable[[str], None]
    ) -> None:
        """`on_stray` gets a stamped pod that nothing follows; `on_room`, a namespace whose quota may have eased."""
        self.followed: dict[str, Followed] = {}  # By stamp.
        self.caught_up = anyio.Event()
        self._api, self._tasks, self._on_stray, self._on_room = api, tasks, on_stray, on_room
        self._unlisted: dict[str, Followed] = {}
        self._reads = anyio.Semaphore(READS_AT_ONCE)

    def listing(self) -> None:
        self._unlisted = {stamp: each for stamp, each in self.followed.items() if each.uid and each.watched}

    async def listed(self) -> None:
        for followed in self._unlisted.values():
            self._look_for(followed, after_gap=True)
        self._unlisted = {}
        self.caught_up.set()

    def failed(self, error: ApiError) -> None:
        if not self.caught_up.is_set() and error.status in (401, 403):
            raise NoCluster(f"cannot list pods: {error}")

    async def changed(self, raw: Raw, removed: bool) -> None:
        pod = decode_pod(raw)
        stamp = pod.metadata.annotations.get(STAMP_ANNOTATION, "")
        if removed or pod.status.phase in ("Succeeded", "Failed"):
            self._on_room(pod.metadata.namespace)
        if (followed := self.followed.get(stamp)) is None:
            if stamp and not removed:
                self._on_stray(pod)
        elif self.sighted(followed, pod):
            self._unlisted.pop(stamp, None)
            if removed:
                self._look_for(followed, after_gap=False)
            else:
                followed.watched = True

    def sighted(self, followed: Followed, pod: ApiPod) -> bool:
        """Whether it is the pod that was asked for. Replies and the watch race, so only a later version is told."""
        metadata, order = pod.metadata, followed.order
        if followed.uid is None:
            identity = metadata.namespace, metadata.name, metadata.annotations.get(STAMP_ANNOTATION)
            followed.uid = metadata.uid if identity == (order.workflow.namespace, order.name, order.stamp) else None
        if followed.uid != metadata.uid:
            return False
        if (version := int(metadata.resource_version)) > followed.version:
            followed.version, followed.in_doubt = version, False
            followed.scheduled, followed.terminal = (
                bool(pod.spec.node_name),
                pod.status.phase in ("Succeeded", "Failed"),
            )
            self._tell(followed, pod)
        return True

    def _tell(self, followed: Followed, news: ApiPod | PodGone) -> None:
        if followed.held_back is not None:
            followed.held_back.append(news)
        elif isinstance(news, PodGone):
            followed.order.tell(news)
        elif self._has_outputs(followed, news):
            followed.order.tell(PodObserved(followed.order.node, facts_of(news, followed.collected)))
        else:
            followed.held_back = deque([news])
            self._tasks.start_soon(self._tell_with_report, followed)

    def _has_outputs(self, followed: Followed, pod: ApiPod) -> bool:
        """False if they were too large for a termination message, and are still in the helper's log."""
        helper = pod.ending_of(WAIT)
        if followed.collected or not helper or helper.exit_code:
            return True
        followed.collected = parse_report(helper.message)
        return followed.collected is not None

    async def _tell_with_report(self, followed: Followed) -> None:
        followed.collected = await self._report_in_log(followed)
        held_back, followed.held_back = followed.held_back, None
        for news in held_back or ():
            self._tell(followed, news)

    async def _report_in_log(self, followed: Followed) -> Collected:
        backoff, query = Backoff(), {"container": WAIT, "limitBytes": str(_LONGEST_REPORT)}
        for _ in range(_REPORT_TRIES):
            try:
                async with self._reads:
                    text = await self._api.call("GET", f"{followed.path}/log", query=query)
                if report := parse_report(text.decode(errors="replace")):
                    return report
                problem = "its report is incomplete"
            except ApiError as error:
                problem = str(error)
                if error.status in (403, 404):
                    break
            await backoff.wait()
        return Collected(lost=f"cannot read the outputs from the log of container {WAIT}: {problem}")

    def _look_for(self, followed: Followed, after_gap: bool) -> None:
        if followed.watched:
            followed.watched = False
            self._tasks.start_soon(self._poll, followed, after_gap)

    async def _poll(self, followed: Followed, after_gap: bool) -> None:
        """A pod is missing only when a direct read says so."""
        while not followed.watched and followed.order.stamp in self.followed:
            try:
                async with self._reads:
                    raw = await self._api.find(followed.path)
            except ApiError as error:
                logger.warning("looking for pod %s: %s", followed.order.name, error)
            else:
                if raw is None or not self.sighted(followed, decode_pod(raw)):
                    self._tell(followed, PodGone(followed.order.node, after_gap))
                    return
            await anyio.sleep(POLL_SECONDS)
