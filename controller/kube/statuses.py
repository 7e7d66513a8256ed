"""Reading a status that someone else wrote or edited."""

import base64
import gzip
import io
import zlib
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Raw, Struct

from controller.model.events import Outputs, Precedent
from controller.model.phases import Phase
from controller.model.times import SECOND

UNREADABLE = (ValueError, OSError, EOFError, zlib.error)

_LARGEST_NODES = 256 << 20


class ShownNode(Struct, rename="camel"):
    phase: Phase = Phase.PENDING
    name: str = ""
    type: str = ""
    message: str = ""
    started_at: datetime | None = None
    finished_at: datetime | None = None
    inputs: Outputs = msgspec.field(default_factory=Outputs)
    outputs: Outputs | None = None
    host_node_name: str = ""

    def precedent(self, now: int) -> Precedent:
        started, finished = milliseconds(self.started_at) or now, milliseconds(self.finished_at)
        facts = self.message, self.inputs.parameters, self.outputs, self.host_node_name
        return Precedent(self.type, self.phase, started, finished, *facts)


class ShownStatus(Struct, rename="camel"):
    phase: str = ""
    message: str = ""
    started_at: datetime | None = None
    finished_at: datetime | None = None
    nodes: dict[str, Raw] | None = None
    compressed_nodes: str = ""
    offload_node_status_version: str = ""
    conditions: list[dict[str, Any]] | None = None
    stored_workflow_template_spec: dict[str, Any] | None = None

    @property
    def is_abridged(self) -> bool:
        return any(condition.get("type") == "StatusAbridged" for condition in self.conditions or ())

    def raw_nodes(self) -> dict[str, Raw]:
        """By id."""
        if self.nodes or not self.compressed_nodes:
            return self.nodes or {}
        with gzip.open(io.BytesIO(base64.b64decode(self.compressed_nodes))) as text:
            return msgspec.json.decode(text.read(_LARGEST_NODES), type=dict[str, Raw])


def status_in(raw: Raw) -> ShownStatus:
    return msgspec.json.decode(raw or b"null", type=ShownStatus | None) or ShownStatus()


node_in = msgspec.json.Decoder(ShownNode).decode


def milliseconds(time: datetime | None) -> int | None:
    return None if time is None else int(time.timestamp() * SECOND)
