"""`ttlStrategy`: when a finished Workflow expires, and deleting it then."""

import contextlib
from datetime import datetime

import msgspec
from msgspec import Raw, Struct

from tiphys.controller.engine.policies.garbage_collection import seconds_to_live
from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import ObjectMeta
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.gc.annotations import TTL_ANNOTATION, TtlSpec, annotated_time
from tiphys.controller.kube.guards.archive import delete_finished
from tiphys.controller.kube.pod_spec.manifest import DELETE_AT_ANNOTATION
from tiphys.controller.kube.status.parse import milliseconds
from tiphys.controller.model import names
from tiphys.controller.model.spec.workflow import TtlStrategy
from tiphys.controller.model.times import SECOND


class _Status(Struct, rename="camel", frozen=True):
    phase: str
    finished_at: datetime
    stored_workflow_template_spec: TtlSpec = TtlSpec()


class _FinishedWorkflow(Struct, frozen=True):
    spec: TtlSpec
    status: _Status


def expiry_time(metadata: ObjectMeta, raw: Raw) -> int | None:
    """By our plan, unless `ttlStrategy` has been edited since. A Workflow that Argo finished has only its spec."""
    annotations = metadata.annotations
    archiving = metadata.labels.get(names.ARCHIVING_LABEL)
    if archiving == names.ARCHIVING_PENDING:
        return None
    is_planned = names.HEAD_ANNOTATION in annotations or (archiving and DELETE_AT_ANNOTATION in annotations)
    with contextlib.suppress(msgspec.DecodeError):
        workflow = msgspec.json.decode(raw, type=_FinishedWorkflow)
        ttl = workflow.spec.ttl_strategy
        if not is_planned:
            return _expiry_by(ttl or workflow.status.stored_workflow_template_spec.ttl_strategy, workflow.status)
        admitted_ttl = msgspec.json.decode(annotations.get(TTL_ANNOTATION, ""), type=TtlStrategy | None)
        if ttl != admitted_ttl:
            return _expiry_by(ttl, workflow.status)
    return annotated_time(metadata, DELETE_AT_ANNOTATION) if is_planned else None


def _expiry_by(ttl: TtlStrategy | None, status: _Status) -> int | None:
    seconds = seconds_to_live(ttl, status.phase) if ttl else None
    return None if seconds is None else (milliseconds(status.finished_at) or 0) + seconds * SECOND


async def delete_expired(api: Api, config_watcher: ConfigWatcher, workflow: ObjectMeta) -> None:
    """Only this version of it. If it has changed, as by a retry, the watch brings the new one."""
    try:
        await delete_finished(api, config_watcher, msgspec.to_builtins(workflow))
    except ApiError as error:
        if error.status not in (404, 409):
            raise
