"""`successCondition` and `failureCondition`: watching an object, or else polling it, until one of them holds."""

import contextlib
from collections.abc import Callable
from typing import Any

import anyio
import msgspec

from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.resource.conditions import parse_resource_conditions
from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.watch import watch_events
from tiphys.controller.kube.resources.outputs import outputs_of
from tiphys.controller.kube.resources.targets import Object, collection_of, path_to
from tiphys.controller.model.events.workflow import ResourceGone, ResourceObserved
from tiphys.controller.model.resources import ResourceRequest, Target
from tiphys.controller.service.runtime import EffectRequest

POLL_SECONDS = 5.0


class ConditionWatcher:
    """Submits each version of one object to its node, until a condition holds or the object has gone."""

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
        self._api = api
        self._effect_request = effect_request
        self._action = action
        self._target = target
        self._uid = uid
        self._conditions = parse_resource_conditions(action.success, action.failure)
        self._watches = watches
        self._may_watch = "subresource" not in action.flags

    async def watch(self, on_response: Callable[[], None]) -> None:
        while True:
            raw = await self._api.find(path_to(self._target, self._action))
            on_response()
            live = None if raw is None else msgspec.json.decode(raw, type=Object)
            if live is None or live["metadata"].get("uid", "-") != self._uid:
                self._effect_request.submit(ResourceGone(self._effect_request.node))
                return
            if await self._observe(live) or await self._wait_for_change(live["metadata"].get("resourceVersion", "")):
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
        async with contextlib.aclosing(watch_events(self._api, collection_of(self._target), query, version)) as stream:
            async for event in stream:
                if event.type == "BOOKMARK":
                    continue
                live = msgspec.json.decode(event.object, type=Object)
                if event.type == "DELETED" or live["metadata"].get("uid") != self._uid:
                    return False
                if await self._observe(live):
                    return True
        return False

    async def _observe(self, live: dict[str, Any]) -> bool:
        """The verdict is the engine's. It is foreseen here only to take the outputs from the very same version."""
        fields = self._conditions.project(live)
        try:
            outcome = self._conditions.judge(fields).outcome
        except ExpressionError:
            outcome = "failed"
        outputs = {}
        if outcome == "succeeded":
            outputs = await outputs_of(self._effect_request.workflow.namespace, live, self._action.outputs)
        version = str(live["metadata"].get("resourceVersion", ""))
        self._effect_request.submit(ResourceObserved(self._effect_request.node, fields, outputs, version))
        return outcome != "waiting"


def _escaped(value: str) -> str:
    return value.translate({ord(special): f"\\{special}" for special in "\\,="})
