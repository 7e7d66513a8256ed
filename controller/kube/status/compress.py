"""Fitting a status into a Workflow, as Argo's clients expect to find it."""

import base64
import gzip
import logging
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import anyio.to_thread
from msgspec.structs import replace

from tiphys.controller.kube.status.parse import MAX_NODES, MAX_NODES_BYTES
from tiphys.controller.model.events.codec import to_json
from tiphys.controller.model.json_size import MAX_DECODED_BYTES, decoded_size
from tiphys.controller.model.phases import UNFINISHED, UNSUCCESSFUL, NodeType
from tiphys.controller.model.status.templates import stored_key
from tiphys.controller.model.status.workflow import NodeStatus, Status
from tiphys.controller.service.runtime import RetryableError, TerminalError

_MIN_STATUS_BYTES = 64 << 10

logger = logging.getLogger(__name__)


class Offload(NamedTuple):
    save: Callable[[bytes], Awaitable[str]]  # Gives the version. Raises `RetryableError` or `TerminalError`.
    always: bool = False
    may_wait: bool = False  # For the database, rather than be abridged.


class SizeLimit(NamedTuple):
    available: int  # The bytes that the rest of the Workflow leaves.
    offload: Offload | None = None


async def encode_to_fit(status: Status, limit: SizeLimit) -> bytes:
    """The status as JSON: whole if it fits, else compressed, else offloaded, else abridged.

    Raises `RetryableError` if the offload `may_wait`.
    """
    available, offload = max(limit.available, _MIN_STATUS_BYTES), limit.offload
    if offload and offload.always and (text := await _offloaded(status, available, offload._replace(may_wait=False))):
        return text
    whole = to_json(status)
    if len(whole) <= available:
        return whole
    kept = status.nodes
    excess = max(len(whole) / MAX_NODES_BYTES, len(status.nodes) / MAX_NODES)
    del whole
    if len(to_json(replace(status, nodes={}))) > available // 2:
        status = _without_unused_templates(status)
    while True:
        if excess > 1 and offload:
            if text := await _offloaded(status, available, offload):
                return text
            offload = None
        if excess > 1:
            kept = _most_important(kept, int(len(kept) * 0.8 / excess))
        compressed, excess = await anyio.to_thread.run_sync(_compressed, kept)
        smaller = replace(status, nodes={}, compressed_nodes=base64.b64encode(compressed).decode())
        if len(kept) < len(status.nodes) or not kept:
            smaller = _marked_abridged(smaller, len(kept), len(status.nodes))
        text = to_json(smaller)
        if (excess := max(excess, len(text) / available)) <= 1 or not kept:
            return text


async def _offloaded(status: Status, available: int, offload: Offload) -> bytes:
    """Empty if it cannot be done, or if a retry or an adoption could not read the nodes back."""
    nodes = to_json(status.nodes)
    if not 0 < len(status.nodes) <= MAX_NODES or _excess(nodes) > 1:
        return b""
    try:
        version = await offload.save(nodes)
    except RetryableError:
        if offload.may_wait:
            raise
        return b""
    except TerminalError as error:
        logger.warning("the nodes cannot be offloaded: %s", error)
        return b""
    text = to_json(replace(status, nodes={}, offload_node_status_version=version))
    return text if len(text) <= available else b""


def _without_unused_templates(status: Status) -> Status:
    used = {stored_key(node.template_scope, node.template_name, node.template_ref) for node in status.nodes.values()}
    return replace(status, stored_templates={key: each for key, each in status.stored_templates.items() if key in used})


def _compressed(nodes: dict[str, NodeStatus]) -> tuple[bytes, float]:
    json = to_json(nodes)
    return gzip.compress(json, 4), _excess(json)


def _excess(nodes: bytes) -> float:
    """How many times larger they are than what a retry or an adoption would read back."""
    return max(len(nodes) / MAX_NODES_BYTES, decoded_size(nodes) / MAX_DECODED_BYTES)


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
