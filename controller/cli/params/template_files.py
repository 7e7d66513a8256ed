"""What the files of `simulate` and `what-if` hold beside their Workflows."""

from typing import Any

from tiphys.controller.audit.whatif.fakes.operations import Given
from tiphys.controller.documents.yaml_files import Document, Lines
from tiphys.controller.lint.analysis.template_refs import SharedName
from tiphys.controller.local.local_objects import ConfigMap
from tiphys.controller.local.submission import sorted_out
from tiphys.controller.model.names import API_VERSION, ARGO
from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.admission import late_library


def libraries_in(documents: list[Document]) -> set[str]:
    return {name.library for name in sorted_out(documents)[0].templates}


def as_document(library: str, spec: dict[str, Any]) -> Document:
    name = _name_of(library)
    body = {"apiVersion": API_VERSION, "kind": name.kind, "metadata": {"name": name.name}, "spec": spec}
    return Document(body, f"the recorded {name}", Lines(1, {}))


def given_in(documents: list[Document]) -> Given:
    files, _ = sorted_out(documents)

    def library(wanted: str, state: State) -> dict[str, Any] | None:
        name, workflow = _name_of(wanted), state.workflow
        read = files.templates.get(name)
        return None if read is None else late_library(name, read, workflow.settings, workflow.spec)

    return Given({name: _parameters_in(each) for name, each in files.config_maps.items()}, library)


def _parameters_in(config_map: ConfigMap) -> dict[str, str]:
    return config_map.data if config_map.metadata.labels.get(f"{ARGO}configmap-type") == "Parameter" else {}


def _name_of(library: str) -> SharedName:
    scope, _, name = library.partition("/")
    return SharedName.of(name, scope == "cluster")
