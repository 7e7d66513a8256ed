"""Keeping the Workflows that are to be archived. They stay until their label says that they have been.

Every deletion of a Workflow by the controller goes through `delete_finished`.
"""

from typing import Any

import msgspec

from tiphys.controller.argo_database.settings import Persistence
from tiphys.controller.engine.policies.garbage_collection import selects
from tiphys.controller.kube.client.api import MERGE_PATCH, Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import decode_workflow, workflow_path
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.pod_spec.manifest import DELETE_AT_ANNOTATION
from tiphys.controller.model.names import ARCHIVING_DONE, ARCHIVING_LABEL, ARCHIVING_PENDING
from tiphys.controller.service.runtime import RetryableError
from tiphys.controller.service.workers.pool import wall_clock

_ARCHIVED = (ARCHIVING_DONE, "Persisted")


def archive_mark(persistence: Persistence, labels: dict[str, str]) -> dict[str, str]:
    """The label for a finished Workflow that has these, as Argo gives it."""
    is_wanted = persistence.archive and selects(msgspec.to_builtins(persistence.archive_label_selector), labels)
    return {ARCHIVING_LABEL: ARCHIVING_PENDING} if is_wanted else {}


def awaits_archive(persistence: Persistence, labels: dict[str, str]) -> bool:
    status = labels.get(ARCHIVING_LABEL)
    return status == ARCHIVING_PENDING or (status not in _ARCHIVED and bool(archive_mark(persistence, labels)))


async def delete_finished(api: Api, config_watcher: ConfigWatcher, metadata: dict[str, Any]) -> None:
    """Delete this very version of a Workflow, or else mark it, so that it is collected once it is archived.

    Raises `ApiError`, with 409 if there is a later version, or `RetryableError`.
    """
    path = workflow_path(metadata["namespace"], metadata["name"])
    labels = metadata.get("labels") or {}
    version = {"resourceVersion": metadata["resourceVersion"]}
    if "persistence" in config_watcher.unreadable:
        raise RetryableError("the ConfigMap's persistence cannot be read, so it may have to be archived first")
    if not awaits_archive(config_watcher.now.persistence, labels):
        policy = config_watcher.environment.deletion_propagation
        await api.call("DELETE", path, {"preconditions": version, "propagationPolicy": policy})
        return
    annotations = metadata.get("annotations") or {}
    now = wall_clock()
    planned = annotations.get(DELETE_AT_ANNOTATION, "")[:20]
    is_due = planned.isdecimal() and int(planned) <= now
    if not is_due or labels.get(ARCHIVING_LABEL) != ARCHIVING_PENDING:
        marks = {"labels": {ARCHIVING_LABEL: ARCHIVING_PENDING}, "annotations": {DELETE_AT_ANNOTATION: str(now)}}
        await api.call("PATCH", path, {"metadata": version | marks}, content_type=MERGE_PATCH)


async def delete_from_history(api: Api, config_watcher: ConfigWatcher, namespace: str, name: str, uid: str) -> None:
    """For a CronWorkflow's run that is past the history limits. Raises `ApiError` or `RetryableError`."""
    raw = await api.find(workflow_path(namespace, name))
    workflow = decode_workflow(raw) if raw else None
    if workflow is None or workflow.metadata["uid"] != uid:
        return
    try:
        await delete_finished(api, config_watcher, workflow.metadata)
    except ApiError as error:
        if error.status == 409:
            raise RetryableError("") from error
        raise
