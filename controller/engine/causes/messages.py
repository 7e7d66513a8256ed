"""Reading the messages of Kubernetes and of Argo's statuses."""

import re
from enum import Enum, auto

from tiphys.controller.engine.causes.cause import Kind
from tiphys.controller.engine.core.shutdown import DEADLINE_MESSAGE, LOST_DAEMON_MESSAGE
from tiphys.controller.model.state.workflow import Node

_QUOTA = re.compile(r"(?:exceeded|failed|status unknown for) quota: ([\w.-]*\w)")
_POLICY = re.compile(
    r"""(?:admission|calling)\ webhook\ "([^"]+)" | ValidatingAdmissionPolicy\ '([^']+)'
    | violates\ (PodSecurity\ "[^"]+")
    | (serviceaccount\ "[^"]+")\ not\ found | (PriorityClass\ with\ name\ \S+) | (RuntimeClass\ "[^"]+")""",
    re.VERBOSE,
)
_OBJECT = re.compile(
    r"""(secret|configmap|persistentvolumeclaim)\ "([^"]+)" | in\ (Secret|ConfigMap)\ [^/\s]+/(\S+)""", re.VERBOSE
)
_NODE_COUNT = re.compile(r"^\d+/\d+ nodes are available: |(?:(?<=, )|(?<=: ))\d+ ")
_PREEMPTION_ADVICE = re.compile(r"\.? (no new claims to deallocate, )?preemption: .*", re.DOTALL)


class Halt(Enum):
    """What ended a node from outside."""

    SHUTDOWN = auto()
    DEADLINE = auto()  # The workflow's, or a retry strategy's `maxDuration`.
    TIMEOUT = auto()  # Its own.


def halt_of(node: Node) -> Halt | None:
    """By its message, which is the same under Argo."""
    if not node.failed:
        return None
    if node.message.startswith(("workflow shutdown with strategy", "Stopped with strategy")):
        return Halt.SHUTDOWN
    if node.message == DEADLINE_MESSAGE:
        return Halt.DEADLINE
    is_overdue = node.message == "timeout" or node.message.startswith("Pod was active on the node longer than")
    return Halt.TIMEOUT if is_overdue else None


def was_stopped_for_a_daemon(node: Node) -> bool:
    return node.failed and node.message.startswith(LOST_DAEMON_MESSAGE)


def refusal_in(message: str) -> tuple[Kind, str]:
    """With the quota, the policy or the object that the API server names."""
    if found := _QUOTA.search(message):
        return Kind.QUOTA, found[1]
    found = _POLICY.search(message)
    return Kind.REFUSED, next(filter(None, found.groups())) if found else ""


def object_in(message: str) -> str:
    """As in `secret/name`."""
    found = _OBJECT.search(message)
    return "/".join(filter(None, found.groups())).lower() if found else ""


def without_advice(unschedulable: str) -> str:
    """The scheduler always adds that preemption would not help, and repeats itself over a missing claim."""
    return _PREEMPTION_ADVICE.sub("", unschedulable).replace("not found. not found", "not found")


def without_counts(unschedulable: str) -> str:
    return _NODE_COUNT.sub("", without_advice(unschedulable)).rstrip(".")
