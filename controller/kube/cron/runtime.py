"""One CronWorkflow in the cluster: its runs, its status, and others' edits to that."""

import contextlib
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Raw, Struct

from tiphys.controller.kube.admission.intake import CANNOT_TAKE_OVER
from tiphys.controller.kube.client.api import MERGE_PATCH, Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import WorkflowObject, cron_path, decode_workflow, workflow_path
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.guards.archive import delete_from_history
from tiphys.controller.kube.pods.stop import any_may_be_running
from tiphys.controller.kube.references.workflow_templates import read_referenced_templates
from tiphys.controller.kube.status.parse import PARSE_ERRORS, depth_checked, milliseconds
from tiphys.controller.model import names
from tiphys.controller.model.events import cron
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.phases import UNSUCCESSFUL, Phase
from tiphys.controller.model.state.cron import CronState, cron_status
from tiphys.controller.model.times import rfc3339
from tiphys.controller.service.cron.admission import counters_of, definition_of, schedule_text
from tiphys.controller.service.runtime import RetryableError, TerminalError

_INHERITED_LABELS = (
    names.INSTANCE_LABEL,
    *(names.ARGO + each for each in ("creator", "creator-email", "creator-preferred-username")),
)


def decode_plain(raw: Raw) -> Any:
    try:
        return depth_checked(msgspec.json.decode(raw or b"null"))
    except PARSE_ERRORS:
        return "nested too deeply to be read"


class _RunStatus(Struct, rename="camel"):
    phase: str = ""
    message: str = ""
    finished_at: datetime | None = None


def owner_of(run: WorkflowObject) -> str:
    owners = run.metadata.get("ownerReferences") or ()
    return next((each["uid"] for each in owners if each.get("controller") and each["kind"] == "CronWorkflow"), "")


def observation_of(run: WorkflowObject) -> cron.CronRunSeen:
    seen = cron.CronRunSeen(run.metadata["name"], run.metadata["uid"])
    with contextlib.suppress(*PARSE_ERRORS):
        status = msgspec.json.decode(run.status or b"{}", type=_RunStatus)
        if status.phase in (Phase.SUCCEEDED, *UNSUCCESSFUL):
            seen.outcome = Phase(status.phase)
            seen.finished = milliseconds(status.finished_at) or 0
    return seen


def _may_never_end(run: WorkflowObject) -> bool:
    with contextlib.suppress(*PARSE_ERRORS):
        if msgspec.json.decode(run.status or b"{}", type=_RunStatus).message.startswith(CANNOT_TAKE_OVER):
            return True
    return "deletionTimestamp" in run.metadata


def manifest_of(state: CronState, request: cron.RunRequest) -> dict[str, Any]:
    definition = state.definition
    extra = state.definition.spec.workflow_metadata
    labels = {key: definition.labels[key] for key in _INHERITED_LABELS if key in definition.labels}
    owner = {"apiVersion": names.API_VERSION, "kind": "CronWorkflow", "name": state.name, "uid": state.uid}
    metadata = {
        "name": request.name,
        "labels": labels | {names.CRON_LABEL: state.name} | (extra.get("labels") or {}),
        "annotations": {names.SCHEDULED_TIME_ANNOTATION: rfc3339(request.time)} | (extra.get("annotations") or {}),
        "finalizers": extra.get("finalizers") or [],
        "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
    }
    spec = definition.spec.workflow_spec
    return {"apiVersion": names.API_VERSION, "kind": "Workflow", "metadata": metadata, "spec": spec}


@contextlib.contextmanager
def _api_errors(what: str, harmless: tuple[int, ...] = ()) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status not in harmless:
            failure = RetryableError if error.transient or error.status == 409 else TerminalError
            raise failure(f"{what}: {error}") from error


class CronObject:
    """The `CronRuntime` of one CronWorkflow. `seen` is its latest known version."""

    def __init__(self, api: Api, seen: WorkflowObject, settings: Settings, config_watcher: ConfigWatcher) -> None:
        self._api = api
        self.seen = seen
        self._settings = settings
        self._config_watcher = config_watcher
        self._namespace = seen.metadata["namespace"]
        self._uid = seen.metadata["uid"]
        self._sent: cron.CronCounters | None = None

    @property
    def counters(self) -> cron.CronCounters:
        return counters_of(self.seen.metadata, decode_plain(self.seen.status))

    async def definition(self) -> cron.CronDefinition:
        metadata = self.seen.metadata
        spec = decode_plain(self.seen.spec)
        written = spec.get("workflowSpec") if isinstance(spec, dict) else None
        defaults = self._config_watcher.now.workflow_defaults.spec
        with _api_errors("reading its templates"):
            templates = await read_referenced_templates(self._api, self._namespace, written, defaults=defaults)
        return definition_of(metadata, spec, self._settings, templates, defaults)

    def on_update(self, seen: WorkflowObject) -> cron.CronStatusEdited | None:
        """Writes carry the version last seen, so counters that change to what was not sent are an edit."""
        before = self.counters
        self.seen = seen
        return None if self.counters in (before, self._sent) else cron.CronStatusEdited(self.counters)

    def is_behind(self, seen: WorkflowObject) -> bool:
        return _version(self.seen) < _version(seen)

    async def find_run(self, name: str) -> cron.CronRunSeen | cron.CronRunGone | None:
        with _api_errors(f"looking for {name}"):
            raw = await self._api.find(workflow_path(self._namespace, name))
        return self._observe_start(decode_workflow(raw)) if raw else None

    async def create_run(self, state: CronState, request: cron.RunRequest) -> cron.CronRunSeen | cron.CronRunGone:
        with _api_errors(f"creating {request.name}"):
            raw = await self._api.call("POST", workflow_path(self._namespace), manifest_of(state, request))
        return self._observe_start(decode_workflow(raw))

    def _observe_start(self, run: WorkflowObject) -> cron.CronRunSeen | cron.CronRunGone:
        """Its end is left to the watch, which keeps things in order. One that it will not show counts as gone."""
        name = run.metadata["name"]
        labels = run.metadata.get("labels", {})
        own = self.seen.metadata.get("labels", {})
        if owner_of(run) != self._uid:
            raise TerminalError(f"another Workflow is named {name}")
        if names.CRON_LABEL in labels and labels.get(names.INSTANCE_LABEL) == own.get(names.INSTANCE_LABEL):
            return cron.CronRunSeen(name, run.metadata["uid"])
        return cron.CronRunGone(name)

    async def terminate_run(self, name: str, uid: str) -> bool:
        path = workflow_path(self._namespace, name)
        with _api_errors(f"terminating {name}", harmless=(404,)):
            run = decode_workflow(await self._api.get(path))
            seen = observation_of(run)
            if seen.uid == uid and not seen.outcome:
                await self._api.call("PATCH", path, {"spec": {"shutdown": "Terminate"}}, content_type=MERGE_PATCH)
                return not _may_never_end(run)
        return False

    async def has_running_pods(self, name: str) -> bool:
        with _api_errors(f"looking for the pods of {name}"):
            return await any_may_be_running(self._api, self._namespace, name)

    async def delete_run(self, name: str, uid: str) -> None:
        with _api_errors(f"deleting {name}", harmless=(404,)):
            await delete_from_history(self._api, self._config_watcher, self._namespace, name, uid)

    async def publish(self, state: CronState) -> None:
        shown = self.seen
        snapshot = state.snapshot
        status = cron_status(state)
        if snapshot.owed and (replaced := state.being_replaced):
            message = f"{snapshot.owed.name} starts once {', '.join(replaced)} has stopped"
            status["conditions"].append({"type": "Replacing", "status": "True", "message": message})
        labels = {names.CRON_COMPLETED_LABEL: "true"} if snapshot.counters.stopped else {}
        used = {names.LAST_SCHEDULE_ANNOTATION: schedule_text(state.definition.spec)}
        marks = {"labels": labels, "annotations": used if snapshot.cursor > snapshot.anchor else {}}
        marked = all(wanted.items() <= shown.metadata.get(part, {}).items() for part, wanted in marks.items())
        if marked and _contains(decode_plain(shown.status), status):
            return
        patch = {"metadata": {"resourceVersion": shown.metadata["resourceVersion"], **marks}, "status": status}
        self._sent = snapshot.counters
        with _api_errors("writing its status"):
            try:
                raw = await self._api.call("PATCH", cron_path(self._namespace, state.name), patch, None, MERGE_PATCH)
            except ApiError as error:
                if error.status in (404, 409):  # The watch is about to say why.
                    raise RetryableError("") from error
                raise
        self.seen = max(self.seen, decode_workflow(raw), key=_version)


def _contains(shown: Any, status: dict[str, Any]) -> bool:
    return isinstance(shown, dict) and all(shown.get(key) == value for key, value in status.items())


def _version(seen: WorkflowObject) -> int:
    return int(seen.metadata["resourceVersion"])
