"""Following an object until its conditions have decided: by watching it, or by polling where that is not allowed."""

import contextlib
from collections.abc import Callable
from typing import Any

import anyio
import msgspec

from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.resource.conditions import parse_resource_conditions
from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.watch import changes
from tiphys.controller.kube.resources.outputs import outputs_of
from tiphys.controller.kube.resources.targets import Object, collection_of, path_to
from tiphys.controller.model.events.workflow import ResourceGone, ResourceObserved
from tiphys.controller.model.resources import ResourceRequest, Target
from tiphys.controller.service.runtime import EffectRequest

POLL_SECONDS = 5.0


class Follower:
    def __init__(
        self,
        api: Api,
        effect_request: EffectRequest,
        action: ResourceRequest,
        target: Target,
        uid: str,
        watches: anyio.Semaphore,
    ) -> None:
        """Each watch holds a connection, so `watches` limits them, and the other objects are polled."""
        self._api, self._effect_request, self._action, self._target, self._uid = (
            api,
            effect_request,
            action,
            target,
            uid,
        )
        self._conditions = parse_resource_conditions(action.success, action.failure)
        self._watches, self._may_watch = watches, "subresource" not in action.flags

    async def follow(self, in_touch: Callable[[], None]) -> None:
        while True:
            raw = await self._api.find(path_to(self._target, self._action))
            in_touch()
            live = None if raw is None else msgspec.json.decode(raw, type=Object)
            if live is None or live["metadata"].get("uid", "-") != self._uid:
                self._effect_request.submit(ResourceGone(self._effect_request.node))
                return
            if await self._settles(live) or await self._wait_for_change(live["metadata"].get("resourceVersion", "")):
                return

    async def _wait_for_change(self, version: str) -> bool:
        """Whether the conditions decided meanwhile. A deletion ends the wait, and is believed only once read."""
        if not self._may_watch or not self._watches.value:
            await anyio.sleep(POLL_SECONDS)
            return False
        query = {"fieldSelector": "metadata.name=" + _escaped(self._target.name)}
        try:
            async with self._watches:
                return await self._watch(query, version)
        except ApiError as error:
            if error.status == 410:  # It was last changed too long ago for a watch to start from there.
                async with self._watches:
                    return await self._watch(query, "")
            if error.status not in (403, 404, 405):
                raise
            self._may_watch = False
            return False

    async def _watch(self, query: dict[str, str], version: str) -> bool:
        async with contextlib.aclosing(changes(self._api, collection_of(self._target), query, version)) as stream:
            async for change in stream:
                if change.type == "BOOKMARK":
                    continue
                live = msgspec.json.decode(change.object, type=Object)
                if change.type == "DELETED" or live["metadata"].get("uid") != self._uid:
                    return False
                if await self._settles(live):
                    return True
        return False

    async def _settles(self, live: dict[str, Any]) -> bool:
        """The verdict is the engine's. It is foreseen here only to take the outputs from the very same version."""
        fields = self._conditions.project(live)
        try:
            outcome = self._conditions.judge(fields).outcome
        except ExpressionError:
            outcome = "failed"
        outputs = (
            await outputs_of(self._effect_request.workflow.namespace, live, self._action.outputs)
            if outcome == "succeeded"
            else {}
        )
        version = str(live["metadata"].get("resourceVersion", ""))
        self._effect_request.submit(ResourceObserved(self._effect_request.node, fields, outputs, version))
        return outcome != "waiting"


def _escaped(value: str) -> str:
    return value.translate({ord(special): f"\\{special}" for special in "\\,="})
