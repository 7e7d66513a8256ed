"""Creating each pod at most once, stopping it, and releasing it (removing its finalizer) once its outcome is safe."""

import contextlib
import logging
import weakref
from collections.abc import Callable, Iterator

import anyio
from anyio.abc import TaskGroup

from tiphys.controller.kube.client.api import STRATEGIC_PATCH, Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.fair_limiter import FairLimiter
from tiphys.controller.kube.client.objects import pod_path
from tiphys.controller.kube.config.options import Options
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.evidence.sources import Evidence
from tiphys.controller.kube.images.entrypoints import Entrypoints
from tiphys.controller.kube.images.registry import ImageCommand
from tiphys.controller.kube.leader_election.vacancy import Vacancy
from tiphys.controller.kube.pod_spec.base_spec import draft_of
from tiphys.controller.kube.pod_spec.executor_token import executor_token
from tiphys.controller.kube.pod_spec.manifest import (
    DELETE_AT_ANNOTATION,
    FINALIZER,
    LOCKS_ANNOTATION,
    POD_GC_LABEL,
    Manifest,
    manifest_for,
)
from tiphys.controller.kube.pod_spec.signatures import KeyPublisher
from tiphys.controller.kube.pods import stop as pod_stop
from tiphys.controller.kube.pods.creation import PodCreator
from tiphys.controller.kube.pods.evidence import EvidenceGatherer
from tiphys.controller.kube.pods.orphan_locks import OrphanLocks
from tiphys.controller.kube.pods.parse import ApiPod, decode_pod, summarize_pod
from tiphys.controller.kube.pods.rate_limit import PodRateLimiter
from tiphys.controller.kube.pods.spec_log import log_pod_spec
from tiphys.controller.kube.pods.watcher import PodWatcher, TrackedPod, key_of
from tiphys.controller.model.events.codec import to_json
from tiphys.controller.model.events.locks import HeldLocks
from tiphys.controller.model.events.workflow import PodGone
from tiphys.controller.model.names import ARGO, COMPLETED_LABEL
from tiphys.controller.model.pods import PodRequest
from tiphys.controller.service.runtime import EffectRequest, RetryableError, TerminalError

WRITES_AT_ONCE = 16
LANDING_SECONDS = 5.0  # A write that got no answer is taken to land within this time, or never.

_FINALIZERS = [FINALIZER, f"{ARGO}status"]  # The second is on a pod that we adopted from Argo.

logger = logging.getLogger(__name__)


class PodManager:
    """Carries out the workers' requests for pods.

    Each method is safe to repeat, and raises `RetryableError` or `TerminalError`. What becomes of a pod is reported by
    `pod_watcher`.
    """

    def __init__(
        self,
        api: Api,
        tasks: TaskGroup,
        entrypoints: Entrypoints,
        config_watcher: ConfigWatcher,
        options: Options,
        rate_limiter: PodRateLimiter,
        orphan_locks: OrphanLocks,
        vacancy: Vacancy,
        evidence: Evidence,
        on_orphan: Callable[[ApiPod], None],
    ) -> None:
        self._orphan_locks = orphan_locks
        self.pod_watcher = PodWatcher(
            api,
            tasks,
            vacancy,
            on_first_list=orphan_locks.keep_for_pod,
            on_orphan=on_orphan,
            on_quota_freed=self._on_quota_freed,
            gatherer=EvidenceGatherer(api, evidence, options.serving.output_lines),
        )
        self._api = api
        self._entrypoints = entrypoints
        self._creator = PodCreator(api)
        self._keys = KeyPublisher(api)
        self._config_watcher = config_watcher
        self._options = options
        self._rate_limiter = rate_limiter
        self._creations = FairLimiter(WRITES_AT_ONCE)
        self._clean_ups = FairLimiter(WRITES_AT_ONCE)
        self._began = anyio.current_time()
        self._quota_freed: weakref.WeakValueDictionary[str, anyio.Event] = weakref.WeakValueDictionary()

    def expect(self, effect_request: EffectRequest, uid: str | None) -> None:
        """Track a pod that an earlier process may have created."""
        known_uid = uid or effect_request.adopted or None
        tracked = TrackedPod(effect_request, known_uid, in_doubt=True, may_be_inherited=True)
        self.pod_watcher.tracked[key_of(effect_request)] = tracked

    async def create(self, effect_request: EffectRequest, pod_request: PodRequest) -> None:
        if effect_request.adopted:
            # Afresh, since no node received the watch events that came before its own began.
            self.expect(effect_request, None)
            await self._adopt(self.pod_watcher.track(effect_request))
        elif not (tracked := self.pod_watcher.track(effect_request)).uid:
            await self._build_and_create(tracked, pod_request)

    async def _adopt(self, tracked: TrackedPod) -> None:
        effect_request = tracked.effect_request
        # With the label, a patch that lands after the pod's release makes it an orphan, to be released again.
        changes: Manifest = {"uid": effect_request.adopted, "labels": {COMPLETED_LABEL: "false"}}
        changes["finalizers"] = [FINALIZER] if self._options.finalizer else []
        if held := effect_request.held or self._orphan_locks_of(effect_request):
            changes["annotations"] = {LOCKS_ANNOTATION: to_json(held).decode()}
        # A pod that is being deleted takes no more finalizers, and one that has gone is found out below.
        async with self._creations.slot(effect_request.workflow.namespace):
            try:
                try:
                    raw = await self._api.call("PATCH", tracked.path, {"metadata": changes}, None, STRATEGIC_PATCH)
                except ApiError as error:
                    if error.transient:
                        raise
                    raw = await self._api.find(tracked.path) or b""
            except ApiError as error:
                raise RetryableError(str(error)) from error
        if not raw or not self.pod_watcher.on_update(tracked, decode_pod(raw)):
            effect_request.submit(PodGone(effect_request.node, after_gap=True, uid=effect_request.adopted))

    def _orphan_locks_of(self, effect_request: EffectRequest) -> HeldLocks:
        """Of an adopted pod whose workflow ended before the rules got to its node."""
        return () if effect_request.request else self._orphan_locks.kept_for(effect_request.workflow.uid)

    async def _build_and_create(self, tracked: TrackedPod, pod_request: PodRequest) -> None:
        effect_request = tracked.effect_request
        await self._remove_replaced(effect_request)
        await self._keys.before_pod_of(effect_request.workflow)
        manifest = await self._manifest(effect_request, pod_request)
        await self._rate_limiter.wait(effect_request.workflow.namespace, self._config_watcher.now.resource_rate_limit)
        try:
            async with self._creations.slot(effect_request.workflow.namespace):
                await self._create(tracked, manifest)
        except ApiError as error:
            if error.uncertain:
                tracked.in_doubt = True
                tracked.doubted_at = anyio.current_time()
            if error.retryable:
                quota_freed = self._quota_freed.setdefault(effect_request.workflow.namespace, anyio.Event())
                raise RetryableError(str(error), quota_freed) from error
            raise TerminalError(str(error)) from error

    async def _manifest(self, effect_request: EffectRequest, pod_request: PodRequest) -> Manifest:
        config = self._config_watcher.now
        draft = draft_of(pod_request, config, self._options)
        images = {}
        namespace = effect_request.workflow.namespace
        draft.executor_token = await executor_token(self._api, namespace, draft)
        for container in draft.without_command:
            name = container["name"]
            image = str(container.get("image"))
            if listed := config.images.get(image):
                images[name] = ImageCommand(listed.entrypoint, listed.cmd)
            elif draft.needs_wrapper:
                images[name] = await self._entrypoints.of(namespace, draft.spec, image)
            elif draft.prefers_wrapper and (
                found := await self._entrypoints.if_available(namespace, draft.spec, image)
            ):
                images[name] = found
            else:
                draft.prefers_wrapper = False
        return manifest_for(effect_request, draft, images, self._options, config.executor)

    async def _remove_replaced(self, effect_request: EffectRequest) -> None:
        """It has failed, so the API server removes it at once."""
        if uid := effect_request.replaces:
            path = pod_path(effect_request.workflow.namespace, effect_request.name)
            await self._release(effect_request.workflow.namespace, effect_request.name, uid)
            self.pod_watcher.forget(uid)
            with _unless_gone():
                await self._api.call("DELETE", path, {"preconditions": {"uid": uid}})

    async def _create(self, tracked: TrackedPod, manifest: Manifest) -> None:
        # Under a full quota a duplicate is answered 403, not 409, so the only way to know is to look.
        if tracked.in_doubt and await self._already_created(tracked):
            return
        try:
            with tracked.being_created():
                made = await self._creator.create(tracked.effect_request.workflow.namespace, manifest)
        except ApiError as error:
            if error.reason != "AlreadyExists" or not await self._already_created(tracked):
                raise
        else:
            self.pod_watcher.on_update(tracked, decode_pod(made))

    async def _already_created(self, tracked: TrackedPod) -> bool:
        has_landed = anyio.current_time() > self._began + LANDING_SECONDS
        if (raw := await self._api.find(tracked.path)) is None:
            tracked.may_be_inherited &= not has_landed
            return False
        if self.pod_watcher.on_update(tracked, pod := decode_pod(raw)):
            return True
        # A pod of an earlier Workflow of the same name is on its way out. Any other is there to stay.
        if pod.workflow_uid not in ("", tracked.effect_request.workflow.uid) or pod.metadata.deletion_timestamp:
            return False
        raise TerminalError(f'pods "{tracked.effect_request.name}" already exists, and this workflow did not create it')

    def _on_quota_freed(self, namespace: str) -> None:
        if event := self._quota_freed.pop(namespace, None):
            event.set()

    async def stop(self, effect_request: EffectRequest, delete: bool) -> None:
        if effect_request.adopted and self.pod_watcher.track(effect_request).effect_request is not effect_request:
            self.expect(effect_request, None)  # As in `create`, which a stop that comes at once takes the place of.
        tracked = self.pod_watcher.track(effect_request)
        if effect_request.adopted and not tracked.version:
            await self._adopt(tracked)
        if not tracked.uid and tracked.in_doubt:
            await self._find_out_if_created(tracked)
        if not tracked.uid:
            del self.pod_watcher.tracked[key_of(effect_request)]  # If it turns up after all, it is an orphan.
            effect_request.submit(PodGone(effect_request.node))
        elif not tracked.terminal:
            await self.pod_watcher.gatherer.before_stop(tracked.evidence, effect_request)
            must_delete = delete or not tracked.scheduled
            await self._stop(effect_request.workflow.namespace, effect_request.name, tracked.uid, must_delete)

    async def _find_out_if_created(self, tracked: TrackedPod) -> None:
        await anyio.sleep_until(max(tracked.doubted_at, self._began) + LANDING_SECONDS)
        with _unless_gone():
            self.pod_watcher.on_update(tracked, decode_pod(await self._api.get(tracked.path)))

    async def _stop(self, namespace: str, name: str, uid: str, delete: bool) -> None:
        """Only a kubelet enforces a deadline, so a pod with no node is always deleted."""
        path = pod_path(namespace, name)
        async with self._clean_ups.slot(namespace):
            with _unless_gone():
                if delete or not await pod_stop.set_deadline(self._api, path, uid):
                    await pod_stop.delete(self._api, path, uid)

    async def may_be_running(self, effect_request: EffectRequest) -> bool:
        tracked = self.pod_watcher.tracked.get(key_of(effect_request))
        if not tracked or not tracked.uid or tracked.terminal:
            return False
        try:
            pod = summarize_pod(decode_pod(await self._api.get(tracked.path)))
        except ApiError as error:
            return not error.is_gone
        return pod.uid == tracked.uid and pod.may_be_running

    async def release(self, effect_request: EffectRequest, delete_at: int | None) -> None:
        tracked = self.pod_watcher.tracked.get(key_of(effect_request))
        if (
            tracked
            and self._orphan_locks_of(effect_request)
            and await self.may_be_running(effect_request)
            and not tracked.terminal
        ):
            logger.info("pod %s still runs under a lock, so it is released once it has stopped", tracked.path)
        elif tracked and tracked.uid:
            await log_pod_spec(self._api, tracked.path, self._config_watcher.now.pod_spec_log_strategy)
            if tracked.report:
                await tracked.report.delete(self._api)
            tracked.watched = False  # It is about to leave the watch, which is no reason to look for it.
            await self._release(effect_request.workflow.namespace, effect_request.name, tracked.uid, delete_at)
        else:
            await self._remove_replaced(effect_request)
        self.pod_watcher.tracked.pop(key_of(effect_request), None)

    async def _release(self, namespace: str, name: str, uid: str, delete_at: int | None = None) -> None:
        labels = {COMPLETED_LABEL: "true"}
        without_finalizers: Manifest = {"uid": uid, "$deleteFromPrimitiveList/finalizers": _FINALIZERS}
        changes = without_finalizers | {"labels": labels}
        if delete_at is not None:
            labels[POD_GC_LABEL] = "true"
            changes["annotations"] = {DELETE_AT_ANNOTATION: str(delete_at)}
        async with self._clean_ups.slot(namespace):
            with _unless_gone():
                path = pod_path(namespace, name)
                try:
                    await self._api.update("PATCH", path, {"metadata": changes}, STRATEGIC_PATCH)
                except ApiError as error:
                    if error.retryable or error.is_gone:
                        raise
                    # A policy that freezes its labels must not keep it from ever being deleted.
                    await self._api.update("PATCH", path, {"metadata": without_finalizers}, STRATEGIC_PATCH)

    async def stop_orphan(self, pod: ApiPod) -> None:
        """Raises `RetryableError`."""
        await self._stop(pod.metadata.namespace, pod.metadata.name, pod.metadata.uid, delete=not pod.spec.node_name)

    async def release_orphan(self, pod: ApiPod) -> None:
        """Raises `RetryableError`."""
        await self._release(pod.metadata.namespace, pod.metadata.name, pod.metadata.uid)


@contextlib.contextmanager
def _unless_gone() -> Iterator[None]:
    """A pod that has gone, or whose name another has taken, needs nothing more."""
    try:
        yield
    except ApiError as error:
        if not error.is_gone:
            raise RetryableError(str(error)) from error
