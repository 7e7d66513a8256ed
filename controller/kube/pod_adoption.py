"""Which pods belong to a workflow that no log knows the pods of. Anyone who may create pods can claim that one does."""

import contextlib
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Raw, Struct

from controller.kube.manifests import FINALIZER, STAMP_ANNOTATION
from controller.kube.pod_reading import ApiPod
from controller.kube.pod_signatures import SIGNATURE_ANNOTATION, PublicKeys
from controller.model import names
from controller.model.facts import Precedent
from controller.model.phases import UNFINISHED, Phase
from controller.model.times import SECOND, time_of

_ARGO, _TIPHYS = "workflow-controller", "tiphys"  # As field managers.
_CLOCK_SKEW = 2 * SECOND  # Between API servers, whose times are in whole seconds.


class _Writer(Struct):
    manager: str = ""
    time: datetime | None = None


class _Reference(Struct):
    template: str = ""


class _Node(Struct, rename="camel"):
    template_name: str = ""
    template_ref: _Reference | None = None


class Claims:
    def __init__(self, metadata: dict[str, Any], nodes: dict[str, Raw], precedents: dict[str, Precedent]) -> None:
        """`metadata` is the Workflow's, and `nodes` are those of its status, by id."""
        self._metadata, self._nodes, self._precedents = metadata, nodes, precedents
        writers = msgspec.convert(metadata.get("managedFields") or [], list[_Writer])
        self._writes = dict(sorted(((w.manager, time_of(w.time)) for w in writers if w.time), key=lambda each: each[1]))
        is_back_from_argo = self._writes.get(_ARGO, -1) >= self._writes.get(_TIPHYS, 0)
        self._keys = None if is_back_from_argo else PublicKeys.of(metadata)

    def upheld(self, pods: Iterable[ApiPod]) -> dict[str, ApiPod]:
        """At most one pod for each node that has not ended, by the node's name."""
        chosen: dict[str, ApiPod] = {}
        for pod in sorted(pods, key=self._rank):
            node = _node_of(pod)
            if node and node not in chosen and self._is_wanted(pod, node) and self._is_genuine(pod, node):
                chosen[node] = pod
        return chosen

    def unsigned_until(self, pods: Iterable[ApiPod]) -> int:
        """The pods that are taken on trust now must be taken again if this log is lost too."""
        return 0 if self._keys else max(map(_created, pods), default=0)

    def _rank(self, pod: ApiPod) -> tuple[bool, int]:
        """A name in the Workflow's format comes first. An imitation is made after what it imitates."""
        is_v1 = (self._metadata.get("annotations") or {}).get(names.POD_NAME_FORMAT_ANNOTATION) == "v1"
        return is_v1 != (pod.metadata.name == names.node_id(self._metadata["name"], _node_of(pod))), _created(pod)

    def _is_wanted(self, pod: ApiPod, node: str) -> bool:
        if before := self._precedents.get(node):
            return before.phase in UNFINISHED
        return not pod.metadata.deletion_timestamp or FINALIZER in pod.metadata.finalizers  # Or a retry has wiped it.

    def _is_genuine(self, pod: ApiPod, node: str) -> bool:
        if pod.workflow_uid != self._metadata["uid"] or self._came_after_its_node_ran(pod, node):
            return False
        if self._keys is None or 0 < _created(pod) <= self._keys.unsigned_until:
            return self._has_the_name_of(pod, node)
        metadata = pod.metadata
        stamp, signature = (metadata.annotations.get(key, "") for key in (STAMP_ANNOTATION, SIGNATURE_ANNOTATION))
        return self._keys.have_signed(metadata.namespace, metadata.name, node, stamp, signature)

    def _came_after_its_node_ran(self, pod: ApiPod, node: str) -> bool:
        """Even a signature can be copied to a new pod of the same name. But the API server sets both of these times."""
        is_running = node in self._precedents and self._precedents[node].phase is Phase.RUNNING
        is_dated = _ARGO in self._writes or _TIPHYS in self._writes
        return is_running and is_dated and _created(pod) > max(self._writes.values()) + _CLOCK_SKEW

    def _has_the_name_of(self, pod: ApiPod, node: str) -> bool:
        workflow, name = self._metadata["name"], pod.metadata.name
        id = names.node_id(workflow, node)
        # For a node that the status does not show yet, any template will do.
        template = name.removeprefix(f"{workflow}-").rpartition("-")[0]
        with contextlib.suppress(KeyError, msgspec.DecodeError):
            shown = msgspec.json.decode(self._nodes[id], type=_Node)
            template = (shown.template_ref.template if shown.template_ref else shown.template_name) or template
        return name in (id, names.pod_name(workflow, template, id))


def _node_of(pod: ApiPod) -> str:
    return pod.metadata.annotations.get(names.NODE_NAME_ANNOTATION, "")


def _created(pod: ApiPod) -> int:
    return time_of(pod.metadata.creation_timestamp) if pod.metadata.creation_timestamp else 0
