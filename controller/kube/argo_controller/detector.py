"""Whether an Argo controller serves our Workflows. Its Lease does not tell, since Argo is often run without one.

A pod in the controller's own namespace is believed. Anyone else can make a pod or a write that looks like Argo's, so
those only say where to probe, and a probe that is answered outside the controller's namespace holds up only that one.
"""

import contextlib
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import anyio
import msgspec
from anyio.abc import TaskGroup
from msgspec import Raw, Struct

from tiphys.controller.kube.argo_controller.command_line import (
    LABEL_SELECTOR,
    ArgoCommandLine,
    argo_container,
    command_line_of,
)
from tiphys.controller.kube.argo_controller.probe import argo_answers, argo_could_run
from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError, NoCluster
from tiphys.controller.kube.client.objects import (
    ObjectIdentity,
    config_map_path,
    decode_workflow,
    pod_path,
    workflow_path,
)
from tiphys.controller.kube.client.paging import Pager
from tiphys.controller.kube.client.watch import Watch
from tiphys.controller.kube.config.schema import Broken, config_in
from tiphys.controller.kube.leader_election.vacancy import is_last_written_by_argo
from tiphys.controller.model import names
from tiphys.controller.service.backoff import Backoff

# A controller that has just been started takes a while to get to work.
PROBE_AGAIN_SECONDS = (10.0, 50.0)
HELD_PROBE_SECONDS = 5.0

T = TypeVar("T")

logger = logging.getLogger(__name__)


class ArgoIsRunning(NoCluster):
    """It has started beside this controller."""


class _Pod(Struct):
    metadata: ObjectIdentity
    spec: dict[str, Any]
    status: dict[str, Any] = {}


class _ConfigMap(Struct):
    data: dict[str, str] = {}


class _ArgoPods:
    """The `Watcher` of pods that may be Argo's controller. `found` has those that are, by `namespace/name`."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.found: dict[str, ArgoCommandLine] = {}
        self.caught_up = anyio.Event()
        self._on_change = on_change
        self._unlisted = set[str]()

    async def run(self, api: Api, namespace: str, selector: str) -> None:
        try:
            await Watch(api, pod_path(namespace), {"labelSelector": selector}, self).run()
        except ApiError as error:
            logger.warning("cannot look for the pods of Argo's controller: %s", error)
            self.caught_up.set()

    def listing(self) -> None:
        self._unlisted = set(self.found)

    async def listed(self) -> None:
        self.found = {name: each for name, each in self.found.items() if name not in self._unlisted}
        self.caught_up.set()

    def failed(self, error: ApiError) -> None:
        if error.status == 403 and not self.caught_up.is_set():
            raise error

    async def changed(self, raw: Raw, removed: bool) -> None:
        pod = msgspec.json.decode(raw, type=_Pod)
        name = f"{pod.metadata.namespace}/{pod.metadata.name}"
        self._unlisted.discard(name)
        self.found.pop(name, None)
        if (
            not removed
            and pod.status.get("phase") not in ("Succeeded", "Failed")
            and (main := argo_container(pod.spec))
        ):
            self.found[name] = command_line_of(main, pod.metadata.namespace)
            self._on_change()


class ArgoDetector:
    """For one `instanceID`. It works for as long as `tasks` do."""

    def __init__(self, api: Api, tasks: TaskGroup, own_namespace: str, watched: str, instance: str) -> None:
        """`api` must not wait for the Lease. `watched` is empty for every namespace."""
        self.left_to_argo: dict[str, str] = {}  # The other namespaces in which it answers, each with its description.
        self.is_resuming = False
        self._api = api
        self._tasks = tasks
        self._watched = watched
        self._home = watched or own_namespace
        self._instance = instance
        self._changed = anyio.Event()
        self._probing: dict[str, anyio.Event] = {}  # Each is set after its first probe.
        self._own_pods = _ArgoPods(lambda: self._changed.set())
        self._other_pods = _ArgoPods(self._probe_for_other_pods)
        tasks.start_soon(self._own_pods.run, api, own_namespace, f"!{names.WORKFLOW_LABEL}")
        if watched == own_namespace:
            self._other_pods.caught_up.set()
        else:
            tasks.start_soon(self._other_pods.run, api, watched, LABEL_SELECTOR)

    async def reason_to_wait(self, is_resuming: bool) -> str:
        """Before work starts. It `is_resuming` if the Lease has been ours all along, and so has kept a standby out."""
        self.is_resuming = is_resuming
        await self._own_pods.caught_up.wait()
        await self._other_pods.caught_up.wait()
        reason = await self._running_pod(standby_counts=not is_resuming) or self.left_to_argo.get(self._home, "")
        if not (reason or is_resuming):
            reason = await self._probe(self._home)
        for probed in list(self._probing.values()):
            await probed.wait()
        return f"{reason} to stop" if reason else ""

    async def raise_when_found(self) -> None:
        """For as long as work goes on. The process that takes this one's place then waits."""
        probed = set[str]()
        while True:
            self._changed = changed = anyio.Event()
            for name in self._own_pods.found.keys() - probed:  # What looks like a standby may be at work all the same.
                self.suspect(self._own_pods.found[name].watched)
            probed = set(self._own_pods.found)
            if reason := await self._running_pod(standby_counts=False) or self.left_to_argo.get(self._home, ""):
                raise ArgoIsRunning(f"this controller stops, and gives way to {reason}")
            await changed.wait()

    def suspect(self, namespace: str) -> None:
        for each in {self._home, namespace or self._home} - self._probing.keys():
            if self._watched in ("", each):
                self._probing[each] = anyio.Event()
                self._tasks.start_soon(self._keep_probing, each)

    async def written_by_argo(self, selector: str) -> set[str]:
        """The UIDs of the unfinished Workflows that Argo has worked on since Tiphys did."""

        async def look() -> set[str]:
            if not await argo_could_run(self._api):
                return set()
            query = {"labelSelector": f"{names.COMPLETED_LABEL}!=true,{selector}"}
            pager = Pager(self._api, workflow_path(self._watched), query, only_metadata=True)
            listed = (decode_workflow(raw).metadata async for raw in pager.items())
            return {each["uid"] async for each in listed if is_last_written_by_argo(each)}

        return await _unless_refused(look) or set()

    def _probe_for_other_pods(self) -> None:
        for name, argo in self._other_pods.found.items():
            if name not in self._own_pods.found:
                self.suspect(argo.watched)

    async def _keep_probing(self, namespace: str) -> None:
        pauses = iter(PROBE_AGAIN_SECONDS)
        while True:
            self.left_to_argo[namespace] = reason = await self._probe(namespace)
            self._probing[namespace].set()
            self._changed.set()
            if not (pause := HELD_PROBE_SECONDS if reason else next(pauses, 0)):
                break
            await anyio.sleep(pause)
        del self.left_to_argo[namespace], self._probing[namespace]

    async def _probe(self, namespace: str) -> str:
        async def answers() -> bool:
            return await argo_could_run(self._api) and await argo_answers(self._api, namespace, self._instance)

        is_answered = await _unless_refused(answers)
        return f"the Argo controller that serves the Workflows of {namespace}" if is_answered else ""

    async def _running_pod(self, standby_counts: bool) -> str:
        for name, argo in list(self._own_pods.found.items()):
            if (standby_counts or not argo.has_leader_election) and await self._overlaps(argo):
                return f"the Argo controller that serves the same Workflows from the pod {name}"
        return ""

    async def _overlaps(self, argo: ArgoCommandLine) -> bool:
        """It is taken to, if its settings cannot be read."""

        async def read() -> list[Raw]:
            query = {"fieldSelector": f"metadata.name={argo.configmap}"}
            return [raw async for raw in Pager(self._api, config_map_path(argo.namespace), query).items()]

        watched, instance = argo.watched, self._instance
        for raw in await _unless_refused(read) or ():
            with contextlib.suppress(Broken):
                config, _ = config_in(msgspec.json.decode(raw, type=_ConfigMap).data)
                watched, instance = watched or config.namespace, config.instance_id
        return instance == self._instance and (watched == self._watched or "" in (watched, self._watched))


async def _unless_refused(look: Callable[[], Awaitable[T]]) -> T | None:
    backoff = Backoff()
    while True:
        try:
            return await look()
        except ApiError as error:
            logger.warning("looking for Argo's controller: %s", error)
            if not error.transient or error.is_from_webhook:
                return None
        await backoff.wait()
