"""The objects that a workflow owns beside its pods: PersistentVolumeClaims, and a PodDisruptionBudget."""

from typing import Any

import msgspec

from tiphys.controller.kube.client.api import STRATEGIC_PATCH, Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import path_of
from tiphys.controller.kube.pod_spec.manifest import owner_reference
from tiphys.controller.model.events.operations import CreatePVC
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.names import WORKFLOW_LABEL
from tiphys.controller.service.runtime import TerminalError

_PVCS = "/api/v1", "persistentvolumeclaims"
_PDBS = "/apis/policy/v1", "poddisruptionbudgets"

_Resource = tuple[str, str]  # The root of its API, and its plural.


async def create_pvc(api: Api, workflow: WorkflowAdmitted, operation: CreatePVC) -> None:
    await _create(api, workflow, _PVCS, operation.name, operation.template)


async def delete_pvc(api: Api, workflow: WorkflowAdmitted, name: str, unprotect: bool) -> None:
    """Kubernetes protects a PVC from deletion for as long as a pod names it, even one that has ended."""
    if (uid := await _delete(api, workflow, _PVCS, name)) and unprotect:
        changes = {"uid": uid, "$deleteFromPrimitiveList/finalizers": ["kubernetes.io/pvc-protection"]}
        path = path_of(*_PVCS, workflow.namespace, name)
        await api.call_unless_gone("PATCH", path, {"metadata": changes}, STRATEGIC_PATCH)


async def create_pdb(api: Api, workflow: WorkflowAdmitted, spec: dict[str, Any]) -> None:
    await _create(api, workflow, _PDBS, workflow.name, {"spec": spec})


async def delete_pdb(api: Api, workflow: WorkflowAdmitted) -> None:
    await _delete(api, workflow, _PDBS, workflow.name)


async def _create(api: Api, workflow: WorkflowAdmitted, kind: _Resource, name: str, template: dict[str, Any]) -> None:
    """It looks first, since under a full quota a duplicate is answered 403."""
    if found := await _metadata_of(api, workflow, kind, name):
        owners = [each for each in found.get("ownerReferences", ()) if each["kind"] == "Workflow"]
        if "deletionTimestamp" in found or any(o["name"] == workflow.name and o["uid"] != workflow.uid for o in owners):
            raise ApiError(409, f'{kind[1]} "{name}" of an earlier run has yet to go')
        if not _is_owned(found, workflow):
            raise TerminalError(f'{kind[1]} "{name}" already exists, and this workflow does not own it')
        return
    given = template.get("metadata") or {}
    labels = (given.get("labels") or {}) | {WORKFLOW_LABEL: workflow.name}
    metadata = given | {"name": name, "labels": labels, "ownerReferences": [owner_reference(workflow)]}
    body = template | {"metadata": metadata}
    await api.call("POST", path_of(*kind, workflow.namespace), body, {"fieldValidation": "Strict"})


async def _delete(api: Api, workflow: WorkflowAdmitted, kind: _Resource, name: str) -> str:
    """Its UID, if it was there and ours."""
    if not _is_owned(found := await _metadata_of(api, workflow, kind, name), workflow):
        return ""
    path = path_of(*kind, workflow.namespace, name)
    await api.call_unless_gone("DELETE", path, {"preconditions": {"uid": found["uid"]}})
    return str(found["uid"])


async def _metadata_of(api: Api, workflow: WorkflowAdmitted, kind: _Resource, name: str) -> dict[str, Any]:
    raw = await api.find(path_of(*kind, workflow.namespace, name))
    return dict(msgspec.json.decode(raw)["metadata"]) if raw else {}


def _is_owned(metadata: dict[str, Any], workflow: WorkflowAdmitted) -> bool:
    return any(owner["uid"] == workflow.uid for owner in metadata.get("ownerReferences", ()))
