"""Holding running workflows to the guards, which may be tightened, or their templates changed, at any time.

Nothing starts for a workflow without a look at the guards as they are now. Those that are only waiting are looked at
every few seconds, since watching WorkflowTemplates would take more RBAC permissions and keep them in memory.
"""

import contextlib
from dataclasses import replace
from typing import Any

import anyio
import anyio.lowlevel

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.guards.archive import archive_mark
from tiphys.controller.kube.guards.artifact_gc import check_against_run
from tiphys.controller.kube.guards.workflow_restrictions import CHANGED, has_changed, violation_by, violation_in
from tiphys.controller.kube.references.workflow_templates import read_template
from tiphys.controller.lint.analysis.template_refs import WorkflowTemplateName, workflow_template_ref_of
from tiphys.controller.model import names
from tiphys.controller.model.events.operations import DeleteArtifacts, Operation
from tiphys.controller.model.events.workflow import WorkflowAdmitted, WorkflowForbidden
from tiphys.controller.model.pods import PodRequest
from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.admission import effective_spec
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.isolation.error_boundary import error_boundary
from tiphys.controller.service.runtime import EffectRequest, RetryableError, StatusUpdate, TerminalError
from tiphys.controller.service.workers.pool import WorkerPool

POLL_SECONDS = 3.0

_Templates = dict[tuple[str, WorkflowTemplateName], dict[str, Any] | str]


class Enforcer:
    """Is asked before each effect, and ends a workflow that the guards now forbid."""

    def __init__(self, api: Api, config_watcher: ConfigWatcher, workers: WorkerPool) -> None:
        self._api = api
        self._config_watcher = config_watcher
        self._workers = workers

    async def run(self) -> None:
        while True:
            while not self._config_watcher.now.workflow_restrictions.template_referencing:
                await self._config_watcher.replaced.wait()
            read: _Templates = {}
            for worker in list(self._workers.running.values()):
                with error_boundary("checking workflowRestrictions"), contextlib.suppress(RetryableError):
                    if violation := await self._violation(worker.state, read):
                        worker.submit(WorkflowForbidden(violation))
                await anyio.lowlevel.checkpoint()
            await anyio.sleep(POLL_SECONDS)

    async def before_pod(self, effect_request: EffectRequest, pod_request: PodRequest) -> None:
        """Raises `TerminalError` or `RetryableError`."""
        if effect_request.adopted:
            return
        await self._check(effect_request)
        is_http = pod_request.helper_action and pod_request.helper_action.request is not None
        if is_http and self._config_watcher.now.disable_agent_pod_creation:
            raise TerminalError("HTTP templates cannot run, because the controller's disableAgentPodCreation is set")

    async def before_action(self, effect_request: EffectRequest) -> None:
        """For a workflow that is forbidden it never returns, and is cancelled as the node ends."""
        backoff = Backoff()
        while True:
            with contextlib.suppress(RetryableError):
                return await self._check(effect_request)
            await backoff.wait()

    def before_operation(self, effect_request: EffectRequest, operation: Operation) -> None:
        """Raises `TerminalError` or `RetryableError`."""
        if isinstance(operation, DeleteArtifacts):
            state = self._workers.running[effect_request.workflow.uid].state
            check_against_run(self._config_watcher, state, operation.artifacts)

    def marked(self, workflow: WorkflowAdmitted, status_update: StatusUpdate) -> StatusUpdate:
        """A final status says, in the same write, whether the Workflow has yet to be archived."""
        if not status_update.status.finished_at:
            return status_update
        ending = {names.PHASE_LABEL: status_update.status.phase, names.COMPLETED_LABEL: "true"}
        persistence = self._config_watcher.now.persistence
        mark = archive_mark(persistence, workflow.labels | status_update.labels | ending)
        held = (names.ARCHIVE_FINALIZER,) if mark and persistence.server else ()
        return replace(status_update, labels=status_update.labels | mark, finalizers=(*status_update.finalizers, *held))

    async def _check(self, effect_request: EffectRequest) -> None:
        worker = self._workers.running.get(effect_request.workflow.uid)
        if worker and (violation := await self._violation(worker.state, {})):
            effect_request.submit(WorkflowForbidden(violation))
            raise RetryableError("")

    async def _violation(self, state: State, read: _Templates) -> str:
        """Raises `RetryableError`."""
        config = self._config_watcher.now
        workflow = state.workflow
        if not (mode := config.workflow_restrictions.template_referencing) or state.finished or state.ending:
            return ""
        written = workflow.written or workflow.spec
        also = self._config_watcher.environment.also_overridable
        edited = [field.removeprefix("spec.") for field in state.unapplied_edits]
        if state.controls.parallelism != workflow.controls.parallelism:
            edited.append("parallelism")
        violation = violation_in(written, also) or violation_by(edited, also)
        if violation or mode != "Secure" or not (name := workflow_template_ref_of(written)):
            return violation
        if (key := (workflow.namespace, name)) not in read:
            try:
                read[key] = await read_template(self._api, *key)
            except ApiError as error:
                raise RetryableError(f"{name} cannot be read: {error}") from error
        if isinstance(template := read[key], str):
            return f"{CHANGED}: {template}"
        defaults = config.workflow_defaults.spec
        return CHANGED if has_changed(workflow.spec, effective_spec(written, {name: template}, defaults)) else ""
