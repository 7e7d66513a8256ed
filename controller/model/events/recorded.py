"""What a recorder sees another controller do.

A recorded stream starts with `WorkflowAdmitted`, may hold `WorkflowEdited` and `WorkflowDeleted`, and has no decisions.
A `WorkflowSeen` or `NodeSeen` gives only the fields that changed: None is "as before", and a time of 0 is "none".
`after_gap` means that it came from a list, so changes before it may have been missed.
"""

from typing import Any, TypeVar

import msgspec

from tiphys.controller.model.events.values import NodePosition, Outputs, Value
from tiphys.controller.model.events.workflow import Observation
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.pods import Pod


class WorkflowSeen(Observation):
    KIND = "WorkflowSeen"

    phase: Phase | None = None
    message: str | None = None
    started: int | None = None
    finished: int | None = None
    progress: str | None = None
    outputs: Outputs | None = None
    conditions: tuple[dict[str, str], ...] | None = None
    spec: dict[str, Any] | None = None  # As Argo joined it with a WorkflowTemplate's.
    hidden: str | None = None  # Why the status, or its nodes, cannot be seen.
    after_gap: bool = False


class NodeSeen(Observation):
    KIND = "NodeSeen"

    node: str
    id: str | None = None  # Given when the node is new.
    type: NodeType | None = None
    phase: Phase | None = None
    message: str | None = None
    display_name: str | None = None
    template: str | None = None
    template_ref: str | None = None  # NAME/TEMPLATE.
    scope: str | None = None
    boundary_id: str | None = None
    flags: tuple[str, ...] | None = None  # hooked, retried, daemoned, cached.
    started: int | None = None
    finished: int | None = None
    progress: str | None = None  # Only of a node that reports its own.
    inputs: tuple[Value, ...] | None = None
    outputs: Outputs | None = None
    host: str | None = None
    lock: str | None = None  # The one that it waits for.
    outbound: tuple[str, ...] | None = None  # Ids.
    children: tuple[str, ...] | None = None  # Ids, which follow the first `children_kept` of those that it had.
    children_kept: int = 0
    position: NodePosition | None = msgspec.field(default=None, name="place")  # Inferred from its name, when it is new.
    after_gap: bool = False


class NodesWiped(Observation):
    """They left the status, or were replaced by nodes of the same names, as `argo retry` does to what failed."""

    KIND = "NodesWiped"

    nodes: tuple[str, ...]
    after_gap: bool = False


class PodSeen(Observation):
    """It may come before its node does. `last_output` and `host_conditions` are given once, and then stand."""

    KIND = "PodSeen"

    node: str
    name: str
    pod: Pod
    after_gap: bool = False


class PodRemoved(Observation):
    KIND = "PodRemoved"

    node: str
    name: str
    uid: str
    host: str = ""
    after_gap: bool = False


NO_WORKFLOW = WorkflowSeen(Phase.PENDING, "", 0, 0, "", Outputs(), (), {}, "")
NO_NODE = NodeSeen("", "", None, None, "", "", "", "", "", "", (), 0, 0, "", (), Outputs(), "", "", (), ())
Seen = TypeVar("Seen", WorkflowSeen, NodeSeen)
