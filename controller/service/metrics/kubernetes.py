"""Functions that update the metrics of API requests, watches, leadership and CronWorkflows."""

from typing import Literal

from tiphys.controller.service.metrics import argo
from tiphys.controller.service.metrics import tiphys as tiphys_metrics

_OBJECT_VERBS = {"GET": "Get", "POST": "Create", "PUT": "Update", "PATCH": "Patch", "DELETE": "Delete"}
_COLLECTION_VERBS = _OBJECT_VERBS | {"GET": "List", "DELETE": "DeleteCollection", "WATCH": "Watch"}


def request_done(method: str, path: str, status: int, seconds: float) -> None:
    """`method` is WATCH for a watch, and `status` is 0 if there was no answer."""
    key = (*_kind_and_verb(method, path), str(status))
    argo.requests.add(*key)
    argo.request_duration.observe(seconds, *key)


def _kind_and_verb(method: str, path: str) -> tuple[str, str]:
    parts = path.split("/")[3 if path.startswith("/api/") else 4 :]
    if len(parts) > 2 and parts[0] == "namespaces":
        del parts[:2]
    kind = "/".join(parts[:3:2]) or "Unknown"  # With any subresource, as in pods/log.
    return kind, (_COLLECTION_VERBS if len(parts) == 1 else _OBJECT_VERBS).get(method, "Unknown")


def rate_limited(limiter: Literal["client", "resource"], seconds: float) -> None:
    argo.limiter_waits[limiter].observe(seconds)


def watch_relisted(resource: str) -> None:
    tiphys_metrics.relists.add(resource)


def watch_failed(resource: str) -> None:
    tiphys_metrics.watch_failures.add(resource)


def event_dropped() -> None:
    tiphys_metrics.events_dropped.add()


def set_leader(leads: bool) -> None:
    argo.is_leader.set(int(leads))


def cron_triggered(namespace: str, name: str) -> None:
    argo.cron_triggers.add(name, namespace)


def cron_policy_applied(namespace: str, name: str, policy: Literal["Forbid", "Replace"]) -> None:
    argo.cron_policies.add(name, namespace, policy)


def cron_failed(cause: Literal["CronWorkflowSubmissionError", "CronWorkflowSpecError"]) -> None:
    argo.errors.add(cause)
