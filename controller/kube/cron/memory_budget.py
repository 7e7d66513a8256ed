"""The memory that CronWorkflows may take. They have a budget of their own, so that no schedule waits for workflows."""

import contextlib

import msgspec
from anyio.abc import TaskGroup

from tiphys.controller.engine.core.memory_use import SPEC_COPIES
from tiphys.controller.kube.client.api import MERGE_PATCH, Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import WorkflowObject, cron_path
from tiphys.controller.model.json_size import decoded_size
from tiphys.controller.model.state.cron import SPEC_ERROR
from tiphys.controller.service.isolation.memory_budget import MemoryBudget

LIMIT_DIVISOR = 8
MESSAGE = "it is not scheduled, because the CronWorkflows of this namespace take its whole share of memory"

_CRON_WORKER_BYTES = 16 << 10


class CronMemory:
    """Charges each CronWorkflow to its namespace, and refuses those that do not fit."""

    def __init__(self, api: Api, tasks: TaskGroup, limit: int) -> None:
        self._api = api
        self._tasks = tasks
        self._budget = MemoryBudget(limit // LIMIT_DIVISOR)

    def admits(self, seen: WorkflowObject) -> bool:
        """If not, its status says so. It is looked at again when it changes, and at the next list."""
        namespace = seen.metadata["namespace"]
        uid = seen.metadata["uid"]
        size = _CRON_WORKER_BYTES + SPEC_COPIES * decoded_size(bytes(seen.spec)) + len(seen.status)
        size += decoded_size(msgspec.json.encode(seen.metadata))
        account = self._budget.account(namespace, uid)
        if size <= account.size or self._budget.has_room(namespace, size - account.size):
            self._budget.charge(account, object_size=size)
            return True
        self._tasks.start_soon(self._set_condition, cron_path(namespace, seen.metadata["name"]))
        return False

    def release(self, namespace: str, uid: str) -> None:
        self._budget.charge(self._budget.account(namespace, uid), object_size=0)

    async def _set_condition(self, path: str) -> None:
        """Saying the same again changes nothing, so it causes no further event."""
        patch = {"status": {"conditions": [{"type": SPEC_ERROR, "status": "True", "message": MESSAGE}]}}
        with contextlib.suppress(ApiError):
            await self._api.update("PATCH", path, patch, MERGE_PATCH)
