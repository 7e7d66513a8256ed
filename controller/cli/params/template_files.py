"""What the files of `simulate` and `what-if` hold beside their Workflows."""

from typing import Any

from tiphys.controller.audit.whatif.fakes.operations import SuppliedObjects
from tiphys.controller.documents.yaml_files import Document, Lines
from tiphys.controller.lint.analysis.template_refs import WorkflowTemplateName
from tiphys.controller.local.local_objects import LocalConfigMap
from tiphys.controller.local.submission import split_documents
from tiphys.controller.model.names import API_VERSION, ARGO
from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.admission import late_workflow_template


def workflow_templates_in(documents: list[Document]) -> set[str]:
    return {name.key for name in split_documents(documents)[0].templates}


def as_document(workflow_template: str, spec: dict[str, Any]) -> Document:
    name = _name_of(workflow_template)
    body = {"apiVersion": API_VERSION, "kind": name.kind, "metadata": {"name": name.name}, "spec": spec}
    return Document(body, f"the recorded {name}", Lines(1, {}))


def given_in(documents: list[Document]) -> SuppliedObjects:
    files, _ = split_documents(documents)

    def workflow_template(wanted: str, state: State) -> dict[str, Any] | None:
        name, workflow = _name_of(wanted), state.workflow
        read = files.templates.get(name)
        return None if read is None else late_workflow_template(name, read, workflow.settings, workflow.spec)

    return SuppliedObjects({name: _parameters_in(each) for name, each in files.config_maps.items()}, workflow_template)


def _parameters_in(config_map: LocalConfigMap) -> dict[str, str]:
    return config_map.data if config_map.metadata.labels.get(f"{ARGO}configmap-type") == "Parameter" else {}


def _name_of(workflow_template: str) -> WorkflowTemplateName:
    scope, _, name = workflow_template.partition("/")
    return WorkflowTemplateName.of(name, scope == "cluster")
