"""The WorkflowTemplates and ConfigMaps in the files that `simulate` and `what-if` are given."""

from typing import Any

from tiphys.controller.audit.whatif.fakes.operations import SuppliedObjects
from tiphys.controller.documents.yaml_files import Document, Lines
from tiphys.controller.lint.analysis.template_refs import WorkflowTemplateName
from tiphys.controller.local.local_objects import LocalConfigMap
from tiphys.controller.local.submission import split_documents
from tiphys.controller.model.names import API_VERSION, ARGO
from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.admission import late_workflow_template


def as_document(key: str, spec: dict[str, Any]) -> Document:
    """A recorded WorkflowTemplate, as if a file held it."""
    name = _parse_key(key)
    body = {"apiVersion": API_VERSION, "kind": name.kind, "metadata": {"name": name.name}, "spec": spec}
    return Document(body, f"the recorded {name}", Lines(1, {}))


def supplied_objects_in(documents: list[Document]) -> SuppliedObjects:
    files, _ = split_documents(documents)

    def workflow_template(wanted: str, state: State) -> dict[str, Any] | None:
        name = _parse_key(wanted)
        workflow = state.workflow
        read = files.templates.get(name)
        return None if read is None else late_workflow_template(name, read, workflow.settings, workflow.spec)

    config_maps = {name: _parameters_in(each) for name, each in files.config_maps.items()}
    return SuppliedObjects(config_maps, workflow_template)


def _parameters_in(config_map: LocalConfigMap) -> dict[str, str]:
    """As in Argo, a parameter can come only from a ConfigMap that is labelled for it."""
    return config_map.data if config_map.metadata.labels.get(f"{ARGO}configmap-type") == "Parameter" else {}


def _parse_key(key: str) -> WorkflowTemplateName:
    scope, _, name = key.partition("/")
    return WorkflowTemplateName.of(name, scope == "cluster")
