"""Which pods to adopt for a workflow whose pods no log knows. Anyone who may create pods can name it as owner."""

import contextlib
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Raw, Struct

from tiphys.controller.kube.leader_election.vacancy import (
    ARGO_MANAGER,
    CLOCK_SKEW,
    TIPHYS_MANAGER,
    Vacancy,
    last_writes,
)
from tiphys.controller.kube.pod_spec.manifest import FINALIZER, STAMP_ANNOTATION
from tiphys.controller.kube.pod_spec.signatures import SIGNATURE_ANNOTATION, PublicKeys
from tiphys.controller.kube.pods.parse import ApiPod
from tiphys.controller.model import names
from tiphys.controller.model.events.values import PriorNode
from tiphys.controller.model.phases import UNFINISHED, Phase


class _Reference(Struct):
    template: str = ""


class _Node(Struct, rename="camel"):
    template_name: str = ""
    template_ref: _Reference | None = None


class AdoptionCheck:
    """Tells a Workflow's own pods from forged ones, by their signatures, names and creation times."""

    def __init__(
        self,
        metadata: dict[str, Any],
        nodes: dict[str, Raw],
        prior_nodes: dict[str, PriorNode],
        vacancy: Vacancy,
        restarts_pods: bool,
    ) -> None:
        """`metadata` is the Workflow's, and `nodes` are those of its status, by id."""
        self._metadata = metadata
        self._nodes = nodes
        self._prior_nodes = prior_nodes
        self._restarts_pods = restarts_pods
        writes = last_writes(metadata)
        by_argo = writes.get(ARGO_MANAGER, 0)
        by_tiphys = writes.get(TIPHYS_MANAGER, 0)
        self._keys = None if by_argo and by_argo >= by_tiphys else PublicKeys.of(metadata)
        self._written = max(by_argo, by_tiphys)  # A forger who labels the Workflow does not move this.
        self._vacancy = vacancy.for_workflow(metadata)

    def accepted(self, pods: Iterable[ApiPod]) -> dict[str, ApiPod]:
        """At most one pod for each node that has not ended, by the node's name."""
        chosen: dict[str, ApiPod] = {}
        for pod in sorted(pods, key=self._rank):
            node = _node_of(pod)
            if node and node not in chosen and self._is_wanted(pod, node) and self._is_genuine(pod, node):
                chosen[node] = pod
        return chosen

    def unsigned_until(self, pods: Iterable[ApiPod]) -> int:
        """The pods that are taken on trust now must be taken again if this log is lost too."""
        return 0 if self._keys else max((pod.created for pod in pods), default=0)

    def _rank(self, pod: ApiPod) -> tuple[bool, int]:
        """A name in the Workflow's format comes first. An imitation is made after what it imitates."""
        is_v1 = (self._metadata.get("annotations") or {}).get(names.POD_NAME_FORMAT_ANNOTATION) == "v1"
        has_v1_name = pod.metadata.name == names.node_id(self._metadata["name"], _node_of(pod))
        return is_v1 != has_v1_name, pod.created

    def _is_wanted(self, pod: ApiPod, node: str) -> bool:
        if before := self._prior_nodes.get(node):
            return before.phase in UNFINISHED
        return not pod.metadata.deletion_timestamp or FINALIZER in pod.metadata.finalizers  # Or a retry has wiped it.

    def _is_genuine(self, pod: ApiPod, node: str) -> bool:
        if pod.workflow_uid != self._metadata["uid"] or self._came_too_late(pod, node):
            return False
        if self._keys is None or 0 < pod.created <= self._keys.unsigned_until:
            return self._has_the_name_of(pod, node)
        metadata = pod.metadata
        stamp, signature = (metadata.annotations.get(key, "") for key in (STAMP_ANNOTATION, SIGNATURE_ANNOTATION))
        return self._keys.have_signed(metadata.namespace, metadata.name, node, stamp, signature)

    def _came_too_late(self, pod: ApiPod, node: str) -> bool:
        """Even a signature can be copied to a new pod of the same name. But the API server sets all of these times."""
        is_after_the_status = 0 < self._written < pod.created - CLOCK_SKEW
        return self._vacancy.covers(pod.created) or (is_after_the_status and self._expects_no_new_pod(node))

    def _expects_no_new_pod(self, node: str) -> bool:
        if (shown := self._prior_nodes.get(node)) is None:
            return False
        has_pod = bool(shown.host) or shown.message.startswith("Unschedulable")
        may_be_replaced = self._restarts_pods or self._keys is None  # Argo makes a Pending node's pod again.
        return shown.phase is Phase.RUNNING or (has_pod and not may_be_replaced)

    def _has_the_name_of(self, pod: ApiPod, node: str) -> bool:
        workflow = self._metadata["name"]
        name = pod.metadata.name
        id = names.node_id(workflow, node)
        # For a node that the status does not show yet, any template will do.
        template = name.removeprefix(f"{workflow}-").rpartition("-")[0]
        with contextlib.suppress(KeyError, msgspec.DecodeError):
            shown = msgspec.json.decode(self._nodes[id], type=_Node)
            template = (shown.template_ref.template if shown.template_ref else shown.template_name) or template
        return name in (id, names.pod_name(workflow, template, id))


def _node_of(pod: ApiPod) -> str:
    return pod.metadata.annotations.get(names.NODE_NAME_ANNOTATION, "")
