"""Watching Kubernetes' Warning Events, for the pods that are followed and the claims that they mount.

The API server does not cache Events, so a list reads all of a namespace's from etcd. The process therefore has one
watch, which starts from the present, and lists a namespace only if one of its pods has lived through a gap.
"""

import logging
import re
import weakref
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable
from contextlib import aclosing

import anyio
import msgspec
from msgspec import Raw, Struct

from tiphys.controller.engine.core.dedupe import MAX_WARNINGS_PER_POD
from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import ObjectIdentity, path_of
from tiphys.controller.kube.client.paging import Page, Pager
from tiphys.controller.kube.client.watch import watch_events
from tiphys.controller.model.events.workflow import WarningObserved
from tiphys.controller.model.wording import clipped
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.isolation.error_boundary import error_boundary

MAX_MESSAGE_LENGTH = 1000
MESSAGES_PER_REASON = 3  # Further ones count as repeats.
FIRST_REPEAT_SECONDS = 4.0
CATCH_UP_SECONDS = 1.0  # So that one list serves all the pods of a namespace.
FORBIDDEN_SECONDS = 300.0
MAX_EARLY = 500  # An Event may come before its pod is followed.

_MAX_NAME_LENGTH = 253
_WARNINGS = {"fieldSelector": "type=Warning"}
_CONTAINER = re.compile(r"spec\.(?:initContainers|containers)\{([a-z0-9-]{1,63})\}")

logger = logging.getLogger(__name__)


class _Involved(Struct, rename="camel", frozen=True):
    kind: str = ""
    name: str = ""
    uid: str = ""
    field_path: str = ""


class _Series(Struct, frozen=True):
    count: int = 0


class _Event(Struct, rename="camel"):
    metadata: ObjectIdentity
    involved_object: _Involved = _Involved()
    reason: str = ""
    message: str = ""
    count: int = 0
    series: _Series | None = None


_decode = msgspec.json.Decoder(_Event).decode
_Key = tuple[str, str, str]  # The Event's own namespace, since anyone may name another; the kind; the UID or name.


class Subscription:
    """Passes on one pod's warnings for as long as it is kept. Each repeat must wait as long as all before it took."""

    __slots__ = ("__weakref__", "_node", "_passed", "_submit", "_total", "_uid")

    def __init__(self, node: str, uid: str, submit: Callable[[WarningObserved], object]) -> None:
        self._node, self._uid, self._submit = node, uid, submit
        self._passed: dict[tuple[str, str], tuple[float, float]] = {}  # When first and when last.
        self._total = 0

    def offer(self, event: _Event) -> None:
        now = anyio.current_time()
        key = event.reason, event.message
        if key not in self._passed and Counter(each for each, _ in self._passed)[event.reason] >= MESSAGES_PER_REASON:
            key = event.reason, ""
        first, last = self._passed.get(key, (now, None))
        is_due = last is None or now - last >= max(last - first, FIRST_REPEAT_SECONDS)
        if is_due and self._total < MAX_WARNINGS_PER_POD:
            self._passed[key] = first, now
            self._total += 1
            about = event.involved_object
            container = found[1] if (found := _CONTAINER.fullmatch(about.field_path)) else ""
            count = max(event.series.count if event.series else event.count, 1)
            claim = "" if about.kind == "Pod" else about.name
            self._submit(WarningObserved(self._node, self._uid, event.reason, event.message, count, container, claim))


class WarningWatch:
    """Without the right to watch Events it passes nothing on, and asks again now and then."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._pods = weakref.WeakValueDictionary[_Key, Subscription]()
        self._claims = weakref.WeakKeyDictionary[Subscription, frozenset[_Key]]()
        self._early = OrderedDict[tuple[_Key, str, str], _Event]()
        self._early_keys = Counter[_Key]()
        self._behind = set[str]()  # Namespaces.
        self._is_wanted = anyio.Event()
        self._is_behind = anyio.Event()
        self._is_live = False

    def subscribe(
        self, subscription: Subscription, pod: ObjectIdentity, claims: Iterable[str], after_gap: bool
    ) -> None:
        """`after_gap` says that the pod is older than our interest in it."""
        key = pod.namespace, "Pod", pod.uid
        self._pods[key] = subscription
        mounted = frozenset((pod.namespace, "PersistentVolumeClaim", name) for name in claims)
        if mounted:
            self._claims[subscription] = mounted
        if any(each in self._early_keys for each in (key, *mounted)):
            for (about, _, _), event in self._early.items():
                if about == key or about in mounted:
                    subscription.offer(event)
        self._is_wanted.set()
        if after_gap:
            self._fell_behind([pod.namespace])

    async def run(self, namespace: str) -> None:
        await self._is_wanted.wait()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._catch_up)
            await self._watch(path_of("/api/v1", "events", namespace))

    async def _watch(self, path: str) -> None:
        backoff = Backoff()
        version, has_said_so = 0, False
        while True:
            try:
                # Such a watch has no bookmarks. Without this, a quiet one's version would expire.
                latest = await self._latest_version(path)
                if not version:
                    version, self._is_live = latest, True
                    self._fell_behind(namespace for namespace, _, _ in self._pods)
                async with aclosing(watch_events(self._api, path, _WARNINGS, str(version))) as changes:
                    async for change in changes:
                        version = max(
                            version, self._take(change.object, is_current=change.type in ("ADDED", "MODIFIED"))
                        )
                version = max(version, latest)
                backoff.reset()
            except ApiError as error:
                if error.is_version_expired or error.status == 403:
                    version, self._is_live = 0, False
                if error.status == 403 and not has_said_so:
                    has_said_so = True
                    logger.warning("explanations will lack Kubernetes' warnings about pods: %s", error)
                await (anyio.sleep(FORBIDDEN_SECONDS) if error.status == 403 else backoff.wait())

    async def _latest_version(self, path: str) -> int:
        page = msgspec.json.decode(await self._api.call("GET", path, query={"limit": "1"}), type=Page)
        return int(page.metadata.version)

    def _fell_behind(self, namespaces: Iterable[str]) -> None:
        self._behind.update(namespaces)
        self._is_behind.set()

    async def _catch_up(self) -> None:
        while True:
            await self._is_behind.wait()
            await anyio.sleep(CATCH_UP_SECONDS)
            behind, self._behind, self._is_behind = self._behind, set(), anyio.Event()
            for namespace in sorted(behind) if self._is_live else ():
                try:
                    async for raw in Pager(self._api, path_of("/api/v1", "events", namespace), _WARNINGS).items():
                        self._take(raw, is_current=True)
                except ApiError as error:
                    logger.info("listing the Warning Events of %s: %s", namespace, error)

    def _take(self, raw: Raw, is_current: bool) -> int:
        """Gives the Event's version."""
        with error_boundary("taking in an Event"):
            event = _decode(raw)
            if is_current and event.involved_object.kind in ("Pod", "PersistentVolumeClaim"):
                event.reason = clipped(event.reason, _MAX_NAME_LENGTH)
                event.message = clipped(event.message, MAX_MESSAGE_LENGTH)
                self._pass_on(event)
            return int(event.metadata.resource_version)
        return 0

    def _pass_on(self, event: _Event) -> None:
        about = event.involved_object
        is_pod = about.kind == "Pod"
        key = event.metadata.namespace, about.kind, (about.uid if is_pod else about.name)[:_MAX_NAME_LENGTH]
        if is_pod:
            found = [each] if (each := self._pods.get(key)) else []
        else:
            found = [each for each, claims in self._claims.items() if key in claims]
        for subscription in found:
            subscription.offer(event)
        if not found:
            self._keep_early(key, event)

    def _keep_early(self, key: _Key, event: _Event) -> None:
        said = key, event.reason, event.message
        if self._early.pop(said, None) is None:
            self._early_keys[key] += 1
        self._early[said] = event
        if len(self._early) > MAX_EARLY:
            (oldest, _, _), _ = self._early.popitem(last=False)
            self._early_keys[oldest] -= 1
            if not self._early_keys[oldest]:
                del self._early_keys[oldest]
