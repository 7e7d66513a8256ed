"""What the files of `simulate` and `what-if` hold beside their Workflows."""

from typing import Any

from controller.audit.supposing.chores import Given
from controller.lint.documents import Document, Lines
from controller.lint.libraries import SharedName
from controller.local.submission import NotSubmittable
from controller.model.codec import to_plain
from controller.model.names import API_VERSION, ARGO
from controller.model.state import State
from controller.service.admission import late_library

_TYPE_LABEL = ARGO + "configmap-type"


def is_config_map(document: Document) -> bool:
    return document.body.get("kind") == "ConfigMap"


def templates_in(documents: list[Document]) -> dict[str, tuple[SharedName, dict[str, Any]]]:
    """By `names.library_of`."""
    found = {}
    for document in documents:
        match document.body:
            case {
                "kind": "WorkflowTemplate" | "ClusterWorkflowTemplate" as kind,
                "metadata": {"name": str(name)},
                "spec": dict(spec),
            }:
                found[SharedName(kind, name).library] = SharedName(kind, name), to_plain(spec)
    return found


def as_document(library: str, spec: dict[str, Any]) -> Document:
    scope, _, name = library.partition("/")
    kind = SharedName.of(name, scope == "cluster").kind
    body = {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}
    return Document(body, f"the recorded {kind} {name}", Lines(1, {}))


def given_in(documents: list[Document]) -> Given:
    templates = templates_in(documents)

    def library(name: str, state: State) -> dict[str, Any] | None:
        workflow = state.workflow
        return late_library(*templates[name], workflow.settings, workflow.spec) if name in templates else None

    return Given(dict(map(_values_in, filter(is_config_map, documents))), library)


def _values_in(config_map: Document) -> tuple[str, dict[str, str]]:
    """A controller reads parameters only from one that has Argo's label."""
    metadata, data = config_map.body.get("metadata"), config_map.body.get("data") or {}
    if not isinstance(metadata, dict) or not isinstance(metadata.get("name"), str):
        raise NotSubmittable(f"{config_map.source}: a ConfigMap needs a metadata.name")
    if not isinstance(data, dict) or not all(isinstance(value, str) for value in data.values()):
        raise NotSubmittable(f"{config_map.source}: the data of ConfigMap {metadata['name']} must be strings by key")
    labels = metadata.get("labels")
    return metadata["name"], to_plain(data) if isinstance(labels, dict) and labels.get(
        _TYPE_LABEL
    ) == "Parameter" else {}
