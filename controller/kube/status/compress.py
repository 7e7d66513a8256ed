"""Fitting a status into a Workflow, as Argo's clients expect to find it."""

import base64
import gzip

import anyio.to_thread
from msgspec.structs import replace

from tiphys.controller.kube.status.parse import MAX_NODES, MAX_NODES_BYTES
from tiphys.controller.model.events.codec import to_json
from tiphys.controller.model.json_size import MAX_DECODED_BYTES, decoded_size
from tiphys.controller.model.phases import UNFINISHED, UNSUCCESSFUL, NodeType
from tiphys.controller.model.status.templates import stored_key
from tiphys.controller.model.status.workflow import NodeStatus, Status

MAX_WORKFLOW_BYTES = 1 << 20
_MIN_STATUS_BYTES = 64 << 10


async def encode_to_fit(status: Status, other_bytes: int) -> bytes:
    """The status as JSON: whole if it fits beside the rest of the Workflow, else compressed, else abridged."""
    available = max(MAX_WORKFLOW_BYTES - other_bytes, _MIN_STATUS_BYTES)
    whole = to_json(status)
    if len(whole) <= available:
        return whole
    kept = status.nodes
    excess = max(len(whole) / MAX_NODES_BYTES, len(status.nodes) / MAX_NODES)
    del whole
    if len(to_json(replace(status, nodes={}))) > available // 2:
        status = _without_unused_templates(status)
    while True:
        if excess > 1:
            kept = _most_important(kept, int(len(kept) * 0.8 / excess))
        compressed, excess = await anyio.to_thread.run_sync(_compressed, kept)
        smaller = replace(status, nodes={}, compressed_nodes=base64.b64encode(compressed).decode())
        if len(kept) < len(status.nodes) or not kept:
            smaller = _marked_abridged(smaller, len(kept), len(status.nodes))
        text = to_json(smaller)
        if (excess := max(excess, len(text) / available)) <= 1 or not kept:
            return text


def _without_unused_templates(status: Status) -> Status:
    used = {stored_key(node.template_scope, node.template_name, node.template_ref) for node in status.nodes.values()}
    return replace(status, stored_templates={key: each for key, each in status.stored_templates.items() if key in used})


def _compressed(nodes: dict[str, NodeStatus]) -> tuple[bytes, float]:
    """And how many times larger they are than what a retry or an adoption would read back."""
    json = to_json(nodes)
    return gzip.compress(json, 4), max(len(json) / MAX_NODES_BYTES, decoded_size(json) / MAX_DECODED_BYTES)


def _marked_abridged(status: Status, shown: int, total: int) -> Status:
    message = f"the status is too large, and shows {shown} of {total} nodes; `tiphys replay` has them all"
    condition = {"type": "StatusAbridged", "status": "True", "message": message}
    return replace(status, conditions=[*status.conditions, condition], outputs=status.outputs if shown else None)


def _most_important(nodes: dict[str, NodeStatus], count: int) -> dict[str, NodeStatus]:
    """Succeeded pods go first, and the tree's branches last."""
    ranked = sorted(
        nodes.values(), key=lambda n: (n.type is NodeType.POD, n.phase not in UNSUCCESSFUL, n.phase not in UNFINISHED)
    )
    kept = {node.id: node for node in ranked[:count]}
    return {
        id: replace(
            node,
            children=[child for child in node.children if child in kept],
            outbound_nodes=[last for last in node.outbound_nodes if last in kept],
        )
        for id, node in kept.items()
    }
