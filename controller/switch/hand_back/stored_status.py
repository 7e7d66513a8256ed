"""A Workflow's status as the API server holds it, whether its nodes are plain, compressed or offloaded."""

import base64
import gzip
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Raw

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.objects import decode_workflow, workflow_path
from tiphys.controller.kube.database.offload import OffloadedNodes
from tiphys.controller.kube.status.parse import parse_node_status, parse_status
from tiphys.controller.model import names
from tiphys.controller.model.events.codec import to_json
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.phases import UNFINISHED
from tiphys.controller.service.runtime import RetryableError

_NODE_FIELDS = ("nodes", "compressedNodes", "offloadNodeStatusVersion")


@dataclass
class StoredWorkflow:
    """`fields` are those of its status, but for the nodes."""

    metadata: dict[str, Any]
    spec: Raw
    fields: dict[str, Any]
    nodes: dict[str, Raw]

    @property
    def has_ended(self) -> bool:
        is_completed = self.metadata.get("labels", {}).get(names.COMPLETED_LABEL) == "true"
        return is_completed or "deletionTimestamp" in self.metadata

    def is_open(self, node_id: str) -> bool:
        return (
            not self.has_ended and node_id in self.nodes and parse_node_status(self.nodes[node_id]).phase in UNFINISHED
        )


class WorkflowStore:
    """Reads and writes one Workflow. Each method raises `ApiError`, `RetryableError` or `PARSE_ERRORS`."""

    def __init__(self, api: Api, offloaded: OffloadedNodes, workflow: WorkflowAdmitted) -> None:
        self._api = api
        self._offloaded = offloaded
        self._workflow = workflow
        self._path = workflow_path(workflow.namespace, workflow.name)

    async def read(self) -> StoredWorkflow | None:
        raw = await self._api.find(self._path)
        if not raw or (found := decode_workflow(raw)).metadata["uid"] != self._workflow.uid:
            return None
        status = await self._offloaded.with_nodes(found.metadata, parse_status(found.status))
        fields = msgspec.json.decode(found.status or b"{}", type=dict[str, Raw])
        return StoredWorkflow(found.metadata, found.spec, fields, status.raw_nodes())

    async def write(self, stored: StoredWorkflow) -> None:
        """It fails if anyone has written since the read."""
        metadata = {key: value for key, value in stored.metadata.items() if key != "managedFields"}
        fields = {key: value for key, value in stored.fields.items() if key not in _NODE_FIELDS}
        body = {"apiVersion": names.API_VERSION, "kind": "Workflow", "metadata": metadata, "spec": stored.spec}
        nodes = await self._fitted(to_json(stored.nodes), len(to_json(body)) + len(to_json(fields)))
        await self._api.update("PUT", self._path, body | {"status": fields | nodes})

    async def _fitted(self, nodes: bytes, other_bytes: int) -> dict[str, Any]:
        """They are never abridged, since Argo would run again what it does not find."""
        available, offload = self._offloaded.limit_for(self._workflow.namespace, self._workflow.uid, other_bytes, True)
        if len(nodes) <= available:
            return {"nodes": Raw(nodes)}
        if len(compressed := base64.b64encode(gzip.compress(nodes, 4)).decode()) <= available:
            return {"compressedNodes": compressed}
        if offload:
            return {"offloadNodeStatusVersion": await offload.save(nodes)}
        raise RetryableError("its status is too large for Argo: turn on nodeStatusOffLoad, or let it end under Tiphys")
