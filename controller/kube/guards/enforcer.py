"""Holding running workflows to the guards, which may be tightened, or their templates changed, at any time.

Nothing starts for a workflow without a look at the guards as they are now. Those that are only waiting are looked at
every few seconds, since watching WorkflowTemplates would take more rights and keep all of them in memory.
"""

import contextlib
from dataclasses import replace
from typing import Any

import anyio
import anyio.lowlevel

from tiphys.controller.kube.admission.workflow_templates import read_template
from tiphys.controller.kube.client.api import Api, ApiError
from tiphys.controller.kube.config.watcher import Configuration
from tiphys.controller.kube.guards.archive import archive_mark
from tiphys.controller.kube.guards.artifact_gc import check_against_run
from tiphys.controller.kube.guards.workflow_restrictions import CHANGED, has_changed, violation_by, violation_in
from tiphys.controller.lint.analysis.template_refs import SharedName, template_of
from tiphys.controller.model import names
from tiphys.controller.model.events.operations import Chore, DeleteArtifacts
from tiphys.controller.model.events.workflow import WorkflowAdmitted, WorkflowForbidden
from tiphys.controller.model.pods import Job
from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.admission import joined
from tiphys.controller.service.backoff import Backoff
from tiphys.controller.service.isolation.error_boundary import contained
from tiphys.controller.service.runtime import Order, Publication, Refused, TryAgain
from tiphys.controller.service.workers.pool import Workers

POLL_SECONDS = 3.0

_Templates = dict[tuple[str, SharedName], dict[str, Any] | str]


class Enforcer:
    def __init__(self, api: Api, configuration: Configuration, workers: Workers) -> None:
        self._api, self._configuration, self._workers = api, configuration, workers

    async def run(self) -> None:
        while True:
            while not self._configuration.now.workflow_restrictions.template_referencing:
                await self._configuration.replaced.wait()
            read: _Templates = {}
            for worker in list(self._workers.running.values()):
                with contained("checking workflowRestrictions"), contextlib.suppress(TryAgain):
                    if violation := await self._violation(worker.state, read):
                        worker.tell(WorkflowForbidden(violation))
                await anyio.lowlevel.checkpoint()
            await anyio.sleep(POLL_SECONDS)

    async def before_pod(self, order: Order, job: Job) -> None:
        """Raises `Refused` or `TryAgain`."""
        if order.adopted:
            return
        await self._check(order)
        if job.task and job.task.request is not None and self._configuration.now.disable_agent_pod_creation:
            raise Refused("HTTP templates cannot run, because the controller's disableAgentPodCreation is set")

    async def before_action(self, order: Order) -> None:
        """For a workflow that is forbidden it never returns, and is cancelled as the node ends."""
        backoff = Backoff()
        while True:
            with contextlib.suppress(TryAgain):
                return await self._check(order)
            await backoff.wait()

    def before_chore(self, order: Order, chore: Chore) -> None:
        """Raises `Refused` or `TryAgain`."""
        if isinstance(chore, DeleteArtifacts):
            check_against_run(self._configuration, self._workers.running[order.workflow.uid].state, chore.artifacts)

    def marked(self, workflow: WorkflowAdmitted, publication: Publication) -> Publication:
        """A final status says, in the same write, whether the Workflow has yet to be archived."""
        if not publication.status.finished_at:
            return publication
        ending = {names.PHASE_LABEL: publication.status.phase, names.COMPLETED_LABEL: "true"}
        mark = archive_mark(self._configuration.now.persistence, workflow.labels | publication.labels | ending)
        return replace(publication, labels=publication.labels | mark)

    async def _check(self, order: Order) -> None:
        worker = self._workers.running.get(order.workflow.uid)
        if worker and (violation := await self._violation(worker.state, {})):
            order.tell(WorkflowForbidden(violation))
            raise TryAgain("")

    async def _violation(self, state: State, read: _Templates) -> str:
        """Raises `TryAgain`."""
        config, workflow = self._configuration.now, state.workflow
        if not (mode := config.workflow_restrictions.template_referencing) or state.finished or state.ending:
            return ""
        written, also = workflow.written or workflow.spec, self._configuration.environment.also_overridable
        edited = [field.removeprefix("spec.") for field in state.unapplied_edits]
        edited += ["parallelism"] * (state.controls.parallelism != workflow.controls.parallelism)
        violation = violation_in(written, also) or violation_by(edited, also)
        if violation or mode != "Secure" or not (name := template_of(written)):
            return violation
        if (key := (workflow.namespace, name)) not in read:
            try:
                read[key] = await read_template(self._api, *key)
            except ApiError as error:
                raise TryAgain(f"{name} cannot be read: {error}") from error
        if isinstance(template := read[key], str):
            return f"{CHANGED}: {template}"
        defaults = config.workflow_defaults.spec
        return CHANGED if has_changed(workflow.spec, joined(written, {name: template}, defaults)) else ""
