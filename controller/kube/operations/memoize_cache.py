"""`memoize` caches: ConfigMaps in Argo's format, but in the workflow's namespace, so that tenants share no outputs."""

import weakref
from datetime import UTC, datetime
from typing import Any

import anyio
import msgspec
from msgspec import Struct, field

from tiphys.controller.kube.client.api import MERGE_PATCH, Api
from tiphys.controller.kube.client.objects import config_map_path
from tiphys.controller.kube.references.config_maps import TYPE_LABEL, ConfigMap, find_config_map
from tiphys.controller.kube.status.parse import PARSE_ERRORS, depth_checked, milliseconds
from tiphys.controller.model.events.codec import to_json, to_plain
from tiphys.controller.model.events.operations import ReadCache, WriteCache
from tiphys.controller.model.events.values import Outputs
from tiphys.controller.service.runtime import TerminalError

_PURPOSE = "Cache"


class _Entry(Struct, rename="camel"):
    creation_timestamp: datetime
    last_hit_timestamp: datetime | None = None
    node_id: str = field(default="", name="nodeID")
    outputs: Outputs | None = None


class MemoizeCaches:
    """Reads and writes cache entries, one at a time for each ConfigMap."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._locks: weakref.WeakValueDictionary[tuple[str, str], anyio.Lock] = weakref.WeakValueDictionary()

    def _lock_for(self, namespace: str, name: str) -> anyio.Lock:
        """In the order asked, so that a step finds what the step before it has just left."""
        return self._locks.setdefault((namespace, name), anyio.Lock())

    async def read(self, namespace: str, operation: ReadCache) -> dict[str, Any] | None:
        async with self._lock_for(namespace, operation.name):
            cache = await self._find(namespace, operation.name)
        if cache is None or not (text := cache.data.get(operation.key)):
            return None
        try:
            entry = depth_checked(msgspec.json.decode(text, type=_Entry))
        except PARSE_ERRORS as error:
            raise TerminalError(f"malformed cache entry {operation.key} in {operation.name}: {error}") from error
        return {"outputs": to_plain(entry.outputs), "created": milliseconds(entry.creation_timestamp)}

    async def write(self, namespace: str, operation: WriteCache) -> None:
        now = datetime.now(UTC).replace(microsecond=0)
        data = {operation.key: to_json(_Entry(now, now, operation.node_id, operation.outputs)).decode()}
        async with self._lock_for(namespace, operation.name):
            if await self._find(namespace, operation.name):
                path = config_map_path(namespace, operation.name)
                await self._api.call("PATCH", path, {"data": data}, content_type=MERGE_PATCH)
            else:
                metadata = {"name": operation.name, "labels": {TYPE_LABEL: _PURPOSE}}
                await self._api.call("POST", config_map_path(namespace), {"metadata": metadata, "data": data})

    async def _find(self, namespace: str, name: str) -> ConfigMap | None:
        if (cache := await find_config_map(self._api, namespace, name)) and cache.purpose != _PURPOSE:
            raise TerminalError(
                f"the ConfigMap '{name}' serves as a cache only with the label {TYPE_LABEL}: {_PURPOSE}"
            )
        return cache
