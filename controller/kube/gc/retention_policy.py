"""`retentionPolicy`: keeping only the newest finished Workflows of each phase."""

import bisect
from functools import partial
from typing import NamedTuple

import anyio
from msgspec import Raw

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import decode_metadata, workflow_path
from tiphys.controller.kube.client.watch import Watch
from tiphys.controller.kube.config.schema import RetentionPolicy
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.gc.delay_queue import DelayQueue
from tiphys.controller.kube.gc.ttl_strategy import delete_expired
from tiphys.controller.kube.status.parse import milliseconds
from tiphys.controller.model import names
from tiphys.controller.model.phases import Phase


class _Finished(NamedTuple):
    """They sort by age, as in Argo."""

    created: int
    namespace: str
    name: str
    version: str
    phase: str

    @property
    def what(self) -> str:
        return f"deleting {self.namespace}/{self.name} for retentionPolicy"


async def run_retention_policy(api: Api, config_watcher: ConfigWatcher, namespace: str, instance: str) -> None:
    """It counts across all shards, so only the leader runs it. With no policy it watches nothing."""
    selector = {"labelSelector": f"{names.COMPLETED_LABEL}=true,{names.instance_selector(instance)}"}
    while True:
        async with anyio.create_task_group() as tasks:
            if policy := config_watcher.now.retention_policy:
                watcher = _RetentionWatcher(api, config_watcher, policy)
                tasks.start_soon(watcher.deletions.run)
                tasks.start_soon(Watch(api, workflow_path(namespace), selector, watcher).run)
            await config_watcher.until_changed(lambda config: config.retention_policy)
            tasks.cancel_scope.cancel()


class _RetentionWatcher:
    """As in Argo, a Workflow counts only once it no longer waits for the archive."""

    def __init__(self, api: Api, config_watcher: ConfigWatcher, policy: RetentionPolicy) -> None:
        self.deletions = DelayQueue()
        self._api = api
        self._config_watcher = config_watcher
        self._limits = {Phase.SUCCEEDED: policy.completed, Phase.FAILED: policy.failed, Phase.ERROR: policy.errored}
        self._by_phase: dict[str, list[_Finished]] = {}
        self._by_uid: dict[str, _Finished] = {}
        self._is_listed = False

    def listing(self) -> None:
        self._by_phase, self._by_uid, self._is_listed = {phase: [] for phase in self._limits}, {}, False

    async def listed(self) -> None:
        self._is_listed = True
        for phase, limit in self._limits.items():
            for each in self._by_phase[phase][: -limit or None]:
                self._plan(each)

    def failed(self, error: ApiError) -> None:
        pass

    async def changed(self, raw: Raw, removed: bool) -> None:
        seen = decode_metadata(raw)
        if earlier := self._by_uid.pop(seen.uid, None):
            del self._by_phase[earlier.phase][self._position_of(earlier)]
            self.deletions.drop(earlier.what)
        phase = seen.labels.get(names.PHASE_LABEL, "")
        is_pending = seen.labels.get(names.ARCHIVING_LABEL) == names.ARCHIVING_PENDING
        if removed or seen.deletion_timestamp or is_pending or phase not in self._limits:
            return
        if self._config_watcher.serves(seen.namespace):
            created = milliseconds(seen.creation_timestamp) or 0
            self._add(seen.uid, _Finished(created, seen.namespace, seen.name, seen.resource_version, phase))

    def _add(self, uid: str, finished: _Finished) -> None:
        self._by_uid[uid] = finished
        same_phase = self._by_phase[finished.phase]
        bisect.insort(same_phase, finished)
        if self._is_listed and (surplus := len(same_phase) - self._limits[Phase(finished.phase)]) > 0:
            self._plan(min(finished, same_phase[surplus - 1]))

    def _position_of(self, finished: _Finished) -> int:
        return bisect.bisect_left(self._by_phase[finished.phase], finished)

    def _plan(self, finished: _Finished) -> None:
        self.deletions.drop(finished.what)
        self.deletions.plan(finished.namespace, finished.what, 0, partial(self._delete, finished))

    async def _delete(self, finished: _Finished) -> None:
        """Only if it is still this version, and still among the oldest."""
        raw = await self._api.find(workflow_path(finished.namespace, finished.name))
        surplus = len(self._by_phase[finished.phase]) - self._limits[Phase(finished.phase)]
        is_surplus = self._is_listed and self._position_of(finished) < surplus
        if raw and is_surplus and (seen := decode_metadata(raw)).resource_version == finished.version:
            await delete_expired(self._api, self._config_watcher, seen)
