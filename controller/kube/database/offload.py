"""`nodeStatusOffLoad`: the nodes of a status that is too large for its Workflow."""

import hashlib
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tiphys.controller.argo_database.rows import OffloadedVersion
from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.objects import ObjectIdentity, workflow_path
from tiphys.controller.kube.client.paging import Pager
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.database.connections import Databases
from tiphys.controller.kube.status.compress import Offload, SizeLimit
from tiphys.controller.kube.status.parse import MAX_NODES_BYTES, PARSE_ERRORS, ParsedStatus, decoded_nodes
from tiphys.controller.service.runtime import RetryableError, TerminalError


class _Status(Struct, rename="camel"):
    offload_node_status_version: Any = ""


class _Workflow(Struct):
    metadata: ObjectIdentity
    status: _Status | None = None


class OffloadedNodes:
    """Saves, reads and collects them."""

    def __init__(self, api: Api, databases: Databases, config_watcher: ConfigWatcher) -> None:
        self._api = api
        self._databases = databases
        self._config_watcher = config_watcher

    def limit_for(self, namespace: str, uid: str, other_bytes: int, is_final: bool) -> SizeLimit:
        """For the status of a Workflow whose other fields take `other_bytes`.

        While the database is away, a running workflow's nodes are abridged, and a final status waits.
        """
        environment = self._config_watcher.environment
        available = environment.max_workflow_bytes - other_bytes
        if not (self._config_watcher.now.persistence.node_status_off_load and (tables := self._databases.persistence)):
            return SizeLimit(available)

        async def save(nodes: bytes) -> str:
            version = OffloadedVersion(namespace, uid, f"sha256:{hashlib.sha256(nodes).hexdigest()[:40]}")
            if tables.database.fault and not is_final:  # Or each status would wait for a connection to time out.
                raise RetryableError("")
            await tables.save_nodes(version, nodes.decode())
            return version.version

        return SizeLimit(available, Offload(save, environment.always_offloads, may_wait=is_final))

    async def with_nodes(self, metadata: dict[str, Any], status: ParsedStatus) -> ParsedStatus:
        """The status with its nodes in it. Raises `RetryableError` or `PARSE_ERRORS`."""
        if not (version := status.offload_node_status_version):
            return status
        if not (tables := self._databases.persistence):
            raise ValueError("its nodes are offloaded, and the ConfigMap's persistence names no database")
        try:
            offloaded = OffloadedVersion(metadata["namespace"], metadata["uid"], version)
            json = (await tables.read_nodes(offloaded, MAX_NODES_BYTES)).encode()
        except TerminalError as error:
            raise ValueError(str(error)) from error
        if len(json) > MAX_NODES_BYTES:
            raise ValueError(f"its offloaded nodes are over the limit of {MAX_NODES_BYTES >> 20} MiB")
        return replace(status, nodes=decoded_nodes(json, "offloadNodeStatusVersion"), compressed_nodes="")

    async def collect(self, namespace: str) -> None:
        """Delete the old versions that no Workflow names, of any instance. Raises `ApiError` or `RetryableError`."""
        if not (tables := self._databases.persistence):
            return
        seconds = int(self._config_watcher.environment.offload_ttl_seconds)
        by_namespace: dict[str, set[OffloadedVersion]] = {}
        for version in await tables.old_versions(namespace, seconds):
            by_namespace.setdefault(version.namespace, set()).add(version)
        for name, unused in by_namespace.items():
            async for raw in Pager(self._api, workflow_path(name), {}).items():
                try:
                    workflow = msgspec.json.decode(raw, type=_Workflow)
                except PARSE_ERRORS:
                    continue
                named = workflow.status.offload_node_status_version if workflow.status else ""
                unused.discard(OffloadedVersion(name, workflow.metadata.uid, str(named)))
            await tables.delete_if_old(unused, seconds)
