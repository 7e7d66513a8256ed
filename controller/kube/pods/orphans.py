"""Orphan pods, which no node tracks: a creation that landed after its node had ended, or a lost log's leftovers."""

import logging
from collections.abc import Awaitable, Callable, Container

import msgspec
from anyio.abc import TaskGroup

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import pod_path
from tiphys.controller.kube.pod_spec.manifest import STAMP_ANNOTATION
from tiphys.controller.kube.pods.effects import PodManager
from tiphys.controller.kube.pods.parse import ApiPod, summarize_pod
from tiphys.controller.model.status.summary import Summary
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.isolation.error_boundary import with_error_boundary
from tiphys.controller.service.runtime import RetryableError
from tiphys.store.interface import Reader

logger = logging.getLogger(__name__)


class OrphanPods:
    """Releases an orphan pod that has stopped, and stops a running one if the log shows that nothing waits for it."""

    def __init__(
        self,
        api: Api,
        tasks: TaskGroup,
        log: Reader,
        pods: PodManager,
        wait_for_admission: Callable[[str], Awaitable[None]],
        probes_in_use: Container[str],
    ) -> None:
        """`wait_for_admission` takes a Workflow's UID. `probes_in_use` is a live view of those pods' paths."""
        self._api = api
        self._tasks = tasks
        self._log = log
        self._pods = pods
        self._wait_for_admission = wait_for_admission
        self._probes_in_use = probes_in_use
        self._latest: dict[str, ApiPod] = {}  # Of those being handled, by UID.

    def handle(self, pod: ApiPod) -> None:
        if pod.is_network_probe:
            self._tasks.start_soon(self._delete_probe, pod)
            return
        if pod.metadata.uid not in self._latest:
            self._tasks.start_soon(self._stop_and_release, pod)
        self._latest[pod.metadata.uid] = pod

    @with_error_boundary
    async def _stop_and_release(self, pod: ApiPod) -> None:
        uid = pod.metadata.uid
        backoff = Backoff()
        workflow = pod.metadata.annotations.get(STAMP_ANNOTATION, "").partition("/")[0] or pod.workflow_uid
        await self._wait_for_admission(workflow)  # It may be about to adopt the pod.
        is_known = await self._log_is_current_for(workflow)
        while uid not in self._pods.pod_watcher.tracked:
            pod = self._latest[uid]
            try:
                # Until it has stopped it stays in the watch, so that a restart finds its locks.
                if not summarize_pod(pod).may_be_running:
                    await self._pods.release_orphan(pod)
                    break
                if is_known and not pod.metadata.deletion_timestamp:
                    await self._pods.stop_orphan(pod)
                if self._latest[uid] is pod:
                    break
            except RetryableError as failure:
                logger.warning("pod %s/%s: %s", pod.metadata.namespace, pod.metadata.name, failure)
                await backoff.wait()
        del self._latest[uid]

    @with_error_boundary
    async def _delete_probe(self, pod: ApiPod) -> None:
        """Unless a step waits for it. One that is resumed makes another."""
        path = pod_path(pod.metadata.namespace, pod.metadata.name)
        backoff = Backoff()
        options = {"preconditions": {"uid": pod.metadata.uid}, "gracePeriodSeconds": 0}
        while path not in self._probes_in_use:
            try:
                await self._api.call_unless_gone("DELETE", path, options)
                return
            except ApiError as error:
                logger.warning("pod %s/%s: %s", pod.metadata.namespace, pod.metadata.name, error)
                if not error.transient:
                    return
            await backoff.wait()

    async def _log_is_current_for(self, workflow: str) -> bool:
        """Only then is it certain that nothing waits for a pod that still runs."""
        info = await self._log.stream(workflow)
        return info is not None and not msgspec.json.decode(info.summary, type=Summary).outdated
