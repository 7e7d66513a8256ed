"""Wording what was wrong with a pod's Kubernetes node."""

from tiphys.controller.model.pods import HostCondition, Pod
from tiphys.controller.model.wording import listed

_PHRASES: dict[str, str] = {
    HostCondition.NOT_READY: "was not ready",
    HostCondition.CORDONED: "was cordoned",
    HostCondition.BEING_REMOVED: "was being removed",
    HostCondition.DELETED: "had been deleted",
}


def describe_host(pod: Pod) -> str:
    """Empty if nothing is known to have been wrong."""
    phrases = [_PHRASES.get(each, f"had {each}") for each in pod.host_conditions]
    return f"its node {pod.host} {listed(phrases)}" if phrases else ""


def is_lost(pod: Pod) -> bool:
    """Whether its status may be out of date, because its kubelet no longer reports."""
    return HostCondition.NOT_READY in pod.host_conditions or HostCondition.DELETED in pod.host_conditions
