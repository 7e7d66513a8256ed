"""`estimatedDuration`: how long the workflow, and each of its nodes, took in its baseline."""

import zlib

from tiphys.controller.model.events.workflow import WorkflowAdmitted


def baseline_key(workflow: str, node: str) -> str:
    """The same for a node in every run. It is a hash, since a name may hold a whole loop item."""
    return f"{zlib.crc32(node.removeprefix(workflow).encode()):x}"


def estimate_for_node(workflow: WorkflowAdmitted, node: str) -> int:
    """In seconds, or 0 if there is none."""
    return workflow.baseline.nodes.get(baseline_key(workflow.name, node), 0) if workflow.baseline else 0
