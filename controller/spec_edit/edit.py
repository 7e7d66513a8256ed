"""The edit that `tiphys what-if` tries: whole objects from `--spec`, then patches, then `-p`."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from tiphys.controller.audit.describe.phrases import describe_workflow_template
from tiphys.controller.audit.whatif.many_runs.verdict import EditedRun
from tiphys.controller.audit.whatif.recorded_run import RecordedRun
from tiphys.controller.audit.whatif.spec_patch import SpecPatch
from tiphys.controller.documents.yaml_files import Document, Lines
from tiphys.controller.local.submission import SubmissionError, admit_documents, split_documents, unused_parameters
from tiphys.controller.model.events.operations import OperationDone, OperationRequested, ReadConfigMap, ReadTemplate
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.names import API_VERSION
from tiphys.controller.model.spec.merge import joined_spec, merged
from tiphys.controller.service.admission import workflow_template_ref_of
from tiphys.controller.spec_edit.template_files import as_document, supplied_objects_in

_MAX_WARNINGS = 10
_NOT_FROM_FILES = ("uid", "generate_name", "created", "settings", "repository", "repository_ref", "status_version")


@dataclass
class SpecEdit:
    """Applies to any number of runs, and remembers which of its parts found something to apply to."""

    documents: list[Document]
    patches: list[SpecPatch]
    parameters: dict[str, str]
    keeps_arguments: bool = False  # Whether a run's own parameters override those of a Workflow in the files.
    _found: set[str] = field(default_factory=set)
    _warnings: dict[str, None] = field(default_factory=dict)  # Those that only a patched spec has.

    def __post_init__(self) -> None:
        objects, self._others = split_documents(self.documents)
        self._templates: dict[str, Any] = {name.key: spec for name, spec in objects.templates.items()}
        self._config_maps = set(objects.config_maps)
        self._has_workflow = any(map(_is_workflow, self._others))

    def check(self) -> None:
        """Raises SubmissionError for what would be wrong with the files whatever the run."""
        if len(workflows := list(filter(_is_workflow, self._others))) > 1:
            raise SubmissionError(f"--spec must give one Workflow, and gives {len(workflows)}")
        if strangers := [each for each in self._others if not _is_workflow(each)]:
            admit_documents(strangers, {}, 0)  # It says what they are instead.

    def applied_to(self, recorded_run: RecordedRun) -> EditedRun:
        """The new spec under the old identity. What the files lack, the Workflow included, is as it was recorded."""
        recorded = recorded_run.workflow
        late_templates, config_maps = _read_while_running(recorded_run)
        base = workflow_template_ref_of(recorded.written)
        used = {*recorded.workflow_templates, *late_templates, *([base.key] if base else [])}
        self._found |= used & self._templates.keys()
        workflow = recorded
        if self._has_workflow or self.parameters or not used.isdisjoint(self._templates):
            workflow = self._admitted(self._documents_for(recorded), recorded, self.parameters)
        late = {key: spec for key, spec in late_templates.items() if spec and key not in self._templates}
        if self.patches:
            workflow = self._patched(workflow)
        patched = {key: self._patched_templates(spec) for key, spec in (late | self._templates).items()}
        documents = [as_document(key, spec) for key, spec in patched.items() if spec != late.get(key)]
        is_edited = (
            (workflow.spec, workflow.workflow_templates) != (recorded.spec, recorded.workflow_templates)
            or any(patched[key] != spec for key, spec in late_templates.items() if key in patched)
            or not self._config_maps.isdisjoint(config_maps)
        )
        documents += (each for each in self.documents if each.body.get("kind") == "ConfigMap")
        return EditedRun(workflow, supplied_objects_in(documents), is_edited)

    def require_applied(self, name: str = "") -> None:
        """A mistyped name would seem to make no difference. `name` is that of the run, if there was only one."""
        lacks = f"{name} has no" if name else "none of the runs has a"
        # One WorkflowTemplate is enough, since it may refer to the rest.
        if self._templates and not self._has_workflow and self._found.isdisjoint(self._templates):
            names = f"workflowTemplateRef or templateRef to {describe_workflow_template(min(self._templates))}"
            raise SubmissionError(f"--spec gives no Workflow, and {lacks} {names}")
        if missing := {target for patch in self.patches for target in patch.targets} - self._found:
            raise SubmissionError(f"the patch does not apply: {lacks} {min(sorted(missing), key=len)}")

    def warnings(self) -> Iterator[str]:
        yield from (f"warning: {warning}" for warning in self._warnings)
        for name in self.parameters:
            if f"parameter {name}" not in self._found:
                yield f"-p {name}: no workflow declares or mentions this parameter."

    def _documents_for(self, recorded: WorkflowAdmitted) -> list[Document]:
        documents = self.documents
        if not self._has_workflow:
            base = workflow_template_ref_of(recorded.written)
            spec = recorded.written if base and base.key in self._templates else recorded.spec
            documents = [*documents, _as_workflow(spec)]
        elif self.keeps_arguments:
            documents = [_with_recorded_arguments(each, recorded) if _is_workflow(each) else each for each in documents]
        kept = (
            as_document(key, spec) for key, spec in recorded.workflow_templates.items() if key not in self._templates
        )
        documents = [*documents, *kept]
        unused = unused_parameters(documents, self.parameters)
        self._found |= {f"parameter {name}" for name in self.parameters if name not in unused}
        return documents

    def _patched(self, workflow: WorkflowAdmitted) -> WorkflowAdmitted:
        spec = workflow.spec
        for patch in self.patches:
            self._found |= patch.targets_in(spec)
            spec = patch.applied_to(spec)
        templates = {key: self._patched_templates(each) for key, each in workflow.workflow_templates.items()}
        if (spec, templates) == (workflow.spec, workflow.workflow_templates):
            return workflow
        documents = [as_document(key, each) for key, each in (self._templates | templates).items()]
        patched = self._admitted([_as_workflow(spec), *documents], workflow, self.parameters)
        if len(self._warnings) < _MAX_WARNINGS:
            self._warnings |= dict.fromkeys(each for each in patched.warnings if each not in workflow.warnings)
        return patched

    def _patched_templates(self, spec: Any) -> Any:
        for patch in self.patches if isinstance(spec, dict) else ():
            self._found |= patch.targets_in(spec)
            spec = patch.applied_to_templates(spec)
        return spec

    @staticmethod
    def _admitted(
        documents: list[Document], recorded: WorkflowAdmitted, parameters: dict[str, str]
    ) -> WorkflowAdmitted:
        """An invalid spec is an error, or it would pass for the failure that a test expects."""
        documents = [_with_recorded_identity(each, recorded) if _is_workflow(each) else each for each in documents]
        new, *_ = admit_documents(documents, parameters, 0)
        if new.errors:
            raise SubmissionError(f"{new.name}: invalid spec: {'; '.join(new.errors)}")
        return replace(new, **{name: getattr(recorded, name) for name in _NOT_FROM_FILES})


def recorded_documents(recorded_run: RecordedRun) -> list[Document]:
    """Its Workflow and the WorkflowTemplates that it used, as files to edit would hold them."""
    workflow = recorded_run.workflow
    templates = workflow.workflow_templates | _read_while_running(recorded_run)[0]
    return [_as_workflow(workflow.spec), *(as_document(key, spec) for key, spec in templates.items() if spec)]


def _is_workflow(document: Document) -> bool:
    return bool(document.body.get("kind") == "Workflow")


def _as_workflow(spec: Any) -> Document:
    body = {"apiVersion": API_VERSION, "kind": "Workflow", "spec": spec}
    return Document(body, "the recorded workflow", Lines(1, {}))


def _read_while_running(recorded_run: RecordedRun) -> tuple[dict[str, Any], set[str]]:
    """The WorkflowTemplates that were not known at admission, None if one could not be read; and the ConfigMaps."""
    templates: dict[str, Any] = {}
    config_maps = set()
    for entry in recorded_run.entries:
        match entry.event:
            case OperationRequested(operation=ReadTemplate(key)):
                templates.setdefault(key, None)
            case OperationRequested(operation=ReadConfigMap(name)):
                config_maps.add(name)
            case OperationDone(request=request, answer=answer):
                if isinstance(
                    read := getattr(recorded_run.entries[request - 1].event, "operation", None), ReadTemplate
                ):
                    templates[read.workflow_template] = answer
    return templates, config_maps


def _with_recorded_identity(document: Document, recorded: WorkflowAdmitted) -> Document:
    """Submitting adds labels and annotations that no file has, so the recorded ones stay."""
    metadata = merged({"labels": recorded.labels, "annotations": recorded.annotations}, document.body.get("metadata"))
    identity = {"name": recorded.name, "namespace": recorded.namespace}
    if not isinstance(metadata, dict):
        return document
    return dataclasses.replace(document, body=document.body | {"metadata": metadata | identity})


def _with_recorded_arguments(document: Document, recorded: WorkflowAdmitted) -> Document:
    spec = document.body.get("spec")
    if not (isinstance(spec, dict) and isinstance(recorded.spec, dict) and recorded.spec.get("arguments")):
        return document
    spec = joined_spec(spec, {"arguments": recorded.spec["arguments"]})
    return Document(document.body | {"spec": spec}, document.source, document.lines)
