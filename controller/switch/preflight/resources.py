"""Checking the templates, CronWorkflows and unfinished Workflows that a controller serves."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

import msgspec

from tiphys.controller.documents.decoding import decode
from tiphys.controller.documents.findings import Finding
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.kube.admission.resolve import AdmissionResolver
from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.kube.client.objects import decode_workflow, path_of, root_of
from tiphys.controller.kube.client.paging import Pager
from tiphys.controller.kube.config.parallelism import Parallelism
from tiphys.controller.kube.config.watcher import ConfigWatcher
from tiphys.controller.kube.references.artifact_repository import ArtifactRepositories, NoRepository
from tiphys.controller.kube.status.parse import PARSE_ERRORS, depth_checked, parse_status
from tiphys.controller.lint.analysis.spec_index import UNCALLED_SUFFIX, SpecIndex, value_at
from tiphys.controller.lint.check import check_document, spec_path
from tiphys.controller.lint.checks.artifact_repository import check_repository
from tiphys.controller.model import names
from tiphys.controller.model.events.values import Settings
from tiphys.controller.switch.preflight.report import Item, Report, Subject

KINDS = ("WorkflowTemplate", "CronWorkflow", "Workflow", "ClusterWorkflowTemplate")

# The refusals that are Tiphys's own. Argo's validation makes the others too.
_OWN_REFUSALS = (LintRule.INVALID_CONDITION, LintRule.INVALID_FLAG, LintRule.TOO_DEEP, LintRule.INTERNAL_ERROR)
_DIFFERENCES = (
    LintRule.BACKOFF_WITHOUT_LIMIT,
    LintRule.CEL_CONDITION,
    LintRule.EXIT_HOOK_EXPRESSION,
    LintRule.NO_POD,
    LintRule.RETRY_EXIT_CODE,
    LintRule.SEVERAL_OBJECTS,
    LintRule.SHARED_CLAUSE,
    LintRule.TAG_IN_STEP_NAME,
)
_BY_BODY = {
    "resource": "the controller acts with the step's service account, so there is no pod and no log",
    "http": "each request gets a pod of its own, in place of Argo's agent",
}


class ResourceChecks:
    def __init__(
        self, api: Api, own_namespace: str, release: tuple[int, int] | None, config: ConfigWatcher, settings: Settings
    ) -> None:
        self._api = api
        self._own_namespace = own_namespace
        self._is_argo_3 = release is not None and release < (4, 0)
        self._names_cluster_templates = False
        self._config = config
        self._settings = settings
        self._repositories = ArtifactRepositories(api, own_namespace, config)
        self._resolver = AdmissionResolver(api, own_namespace, settings, config, Parallelism(config))

    async def check_all(self, watched: str, is_namespaced: bool, report: Report) -> None:
        """`watched` is empty for every namespace."""
        for kind in KINDS:
            if is_namespaced and kind == "ClusterWorkflowTemplate":
                if not self._names_cluster_templates:
                    return
                report.values["clusterTemplates"] = True
            report.checked[kind] = 0
            try:
                async for raw in self._listed(kind, watched):
                    report.checked[kind] += 1
                    await self._check(kind, raw, report)
            except ApiError as error:
                if error.status != 404:  # A cluster may do without some of the CRDs.
                    report.block(Subject(kind), "", f"they could not all be checked: {error}")

    def _listed(self, kind: str, watched: str) -> AsyncIterator[msgspec.Raw]:
        instance = names.instance_selector(self._config.now.instance_id)
        selector = {"Workflow": f"{names.COMPLETED_LABEL}!=true,{instance}", "CronWorkflow": instance}.get(kind, "")
        path = path_of(root_of(names.API_VERSION), f"{kind.lower()}s", "" if kind.startswith("Cluster") else watched)
        return Pager(self._api, path, {"labelSelector": selector} if selector else {}).items()

    async def _check(self, kind: str, raw: msgspec.Raw, report: Report) -> None:
        found = decode_workflow(raw)
        self._names_cluster_templates |= b'"clusterScope":true' in bytes(found.spec)
        subject = Subject(kind, found.metadata.get("namespace", ""), found.metadata["name"])
        try:
            written = {"metadata": found.metadata, "spec": depth_checked(msgspec.json.decode(found.spec))}
            blockers = len(report.blockers)
            await self._check_spec(subject, written, report)
            if kind == "Workflow" and len(report.blockers) == blockers:
                await self._check_adoption(subject, raw, report)
        except PARSE_ERRORS as error:
            report.block(subject, "", f"it cannot be read: {error}")

    async def _check_spec(self, subject: Subject, written: dict[str, Any], report: Report) -> None:
        kind = subject.kind
        document, passed_over = decode(written, kind if kind == "CronWorkflow" else "Workflow")
        findings = check_document(document, kind, self._settings)
        if is_valid := not any(each.is_refusal for each in findings):
            findings += await self._repository_findings(subject, value_at(document, spec_path(kind)))
        for finding in findings:
            item = Item(subject, finding.field, finding.message)
            if _blocks(finding):
                report.blockers.append(item)
            elif finding.is_refusal:
                report.invalid.append(item)
            elif finding.rule in _DIFFERENCES:
                report.differences.append(item)
            elif finding.rule is LintRule.ARGO_3_SPELLING and not self._is_argo_3:
                report.differ(subject, finding.field, "Tiphys honours this spelling of Argo 3's, which Argo 4 ignores")
        for change in passed_over if self._is_argo_3 else ():
            if change.where[-1:] == ("podPriority",):
                report.differ(subject, change.field, "it is ignored, as in Argo 4: use podPriorityClassName")
        if is_valid:
            report.differences += self._template_differences(subject, document)

    async def _repository_findings(self, subject: Subject, spec: dict[str, Any]) -> list[Finding]:
        try:
            namespace = subject.namespace or self._own_namespace
            repository = await self._repositories.find(namespace, spec.get("artifactRepositoryRef"), fresh=False)
        except NoRepository:  # It may be there for the workflows that use this.
            return []
        return list(check_repository(repository.settings, [spec]))

    def _template_differences(self, subject: Subject, document: dict[str, Any]) -> Iterator[Item]:
        index = SpecIndex(document, spec_path(subject.kind), self._settings, is_workflow_template=True)
        for site in index.sites:
            where = Finding(LintRule.NO_EFFECT, site.where, "").field
            if message := _BY_BODY.get(site.body):
                yield Item(subject, f"{where}.{site.body}", message)
            if site.template.memoize and subject.namespace != self._own_namespace:
                message = f"its cache is in the workflow's namespace, so copy it there from {self._own_namespace}"
                yield Item(subject, f"{where}.memoize", message)

    async def _check_adoption(self, subject: Subject, raw: msgspec.Raw, report: Report) -> None:
        """Argo has admitted one that runs, so anything that Tiphys has against it blocks the switch."""
        found = decode_workflow(raw)
        if (status := parse_status(found.status)).phase != "Running":
            return
        for error in (await self._resolver.preview(found.metadata, found.spec, status)).errors:
            report.block(subject, "", f"Tiphys could not go on with it: {error}")


def _blocks(finding: Finding) -> bool:
    if finding.rule is LintRule.UNSUPPORTED:
        return not finding.message.endswith(UNCALLED_SUFFIX)
    return finding.is_refusal and finding.rule in _OWN_REFUSALS
