"""What `argo submit` and an API server would do to a document before a controller sees it."""

import random
import re
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from tiphys.controller.documents.yaml_files import Document
from tiphys.controller.local.local_objects import LocalConfigMap, LocalObjects
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.names import API_VERSION, template_label
from tiphys.controller.model.spec.base import Metadata
from tiphys.controller.model.spec.workflow import parse
from tiphys.controller.model.times import rfc3339
from tiphys.controller.service.admission import WorkflowTemplateName, admission, workflow_template_ref_of

# As in Kubernetes, which leaves out whatever could spell a word.
_SUFFIX_CHARACTERS = "bcdfghjklmnpqrstvwxz2456789"
_SUFFIX_LENGTH = 5
_MAX_PREFIX_LENGTH = 58
_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_NAME = rf"{_LABEL}(\.{_LABEL})*"
_KEY_FORMAT = "{{workflow.name}}/{{workflow.uid}}/{{pod.name}}"  # A name can be run again, and must start empty.


class SubmissionError(Exception):
    """A document that `argo submit` or the API server would refuse. The message is for the user."""


class _Identity(Metadata, frozen=True):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""


class _Document(msgspec.Struct):
    metadata: _Identity = _Identity()


def admit_documents(
    documents: Sequence[Document], parameters: Mapping[str, str], now: int, folder: Path = Path("tiphys.artifacts")
) -> list[WorkflowAdmitted]:
    """The Workflows among the documents, with `folder` as their artifact repository."""
    local_objects, others = split_documents(documents)
    workflows: list[WorkflowAdmitted] = []
    repository = {"folder": {"path": str(folder.absolute()), "keyFormat": _KEY_FORMAT}}
    for document in others or documents:
        try:
            workflow = submitted(document.body, parameters, now)
        except SubmissionError as refusal:
            raise SubmissionError(f"{document.source}: {refusal}") from refusal
        workflows.append(admission(workflow, Settings(), local_objects.templates, repository=repository))
    return workflows


def split_documents(documents: Sequence[Document]) -> tuple[LocalObjects, list[Document]]:
    """The WorkflowTemplates and ConfigMaps among the documents, and the rest."""
    templates: dict[WorkflowTemplateName, Any] = {}
    config_maps: dict[str, LocalConfigMap] = {}
    others: list[Document] = []
    for document in documents:
        match document.body:
            case {
                "kind": "WorkflowTemplate" | "ClusterWorkflowTemplate" as kind,
                "metadata": {"name": str(name)},
                "spec": dict(spec),
            }:
                plain = to_plain(spec)
                agrees = templates.setdefault(WorkflowTemplateName(kind, name), plain) == plain
            case {"kind": "ConfigMap" as kind, "metadata": {"name": str(name)}}:
                config_map = _config_map(document)
                agrees = config_maps.setdefault(name, config_map) == config_map
            case _:
                others.append(document)
                continue
        if not agrees:
            raise SubmissionError(f"{document.source}: {kind} {name} is given twice, and the two differ")
    return LocalObjects(templates, config_maps), others


def _config_map(document: Document) -> LocalConfigMap:
    try:
        return parse(document.body, LocalConfigMap)
    except msgspec.ValidationError as error:
        raise SubmissionError(f"{document.source}: invalid ConfigMap: {error}") from error


def unused_parameters(documents: Sequence[Document], parameters: Mapping[str, str]) -> list[str]:
    """Parameters that no spec names: likely typos. Argo adds them silently, and the intended one keeps its default."""
    text = str([document.body.get("spec") for document in documents])
    return [name for name in parameters if not re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text)]


def submitted(document: dict[str, Any], parameters: Mapping[str, str], now: int) -> dict[str, Any]:
    """The Workflow as the API server would store it, with a name, a UID and the `-p` parameters."""
    _require_workflow(document)
    try:
        identity = parse({"metadata": document.get("metadata")}, _Document).metadata
    except msgspec.ValidationError as error:
        raise SubmissionError(str(error)) from error
    metadata = document["metadata"] if document.get("metadata") else {}
    template = workflow_template_ref_of(document.get("spec"))
    of_template = template_label(template.name, template.is_cluster) if template else {}
    metadata = metadata | {
        "name": _checked("name", identity.name, _NAME) if identity.name else _generated(identity.generate_name),
        "namespace": _checked("namespace", identity.namespace or "default", _LABEL),
        "uid": str(uuid.uuid4()),
        "creationTimestamp": rfc3339(now),
        "labels": identity.labels | of_template,
        "annotations": identity.annotations,
    }
    try:  # Through JSON, so that the engine starts from exactly what the log will hold.
        workflow: dict[str, Any] = to_plain(document | {"metadata": metadata})
        _set_arguments(workflow.get("spec"), to_plain(dict(parameters)))
    except UnicodeEncodeError as error:
        raise SubmissionError(f"{error.object[:80]!r} is not valid UTF-8") from error
    return workflow


def _require_workflow(document: dict[str, Any]) -> None:
    kind = document.get("kind")
    version = document.get("apiVersion")
    metadata = document.get("metadata")
    if kind != "Workflow":
        name = isinstance(metadata, dict) and (metadata.get("name") or metadata.get("generateName"))
        what = kind or "a document with no kind"
        if name:
            what = f"{what} {name}"
        raise SubmissionError(f"{what} is not a Workflow, and only Workflows can be run")
    if version != API_VERSION:
        raise SubmissionError(f"apiVersion must be {API_VERSION}, not {version!r}")


def _generated(prefix: str) -> str:
    if not prefix:
        raise SubmissionError("metadata.name or metadata.generateName is required")
    suffix = "".join(random.choices(_SUFFIX_CHARACTERS, k=_SUFFIX_LENGTH))
    return _checked("generateName", prefix[:_MAX_PREFIX_LENGTH], _NAME, suffix)


def _checked(field: str, name: str, pattern: str, suffix: str = "") -> str:
    if len(name) > 253 or not re.fullmatch(pattern, name + suffix):
        raise SubmissionError(f"metadata.{field}: '{name}' is not a Kubernetes name: use lower case, digits and '-'")
    return name + suffix


def _set_arguments(spec: Any, values: dict[str, str]) -> None:
    """A spec of the wrong shape is left alone, for admission to say what is wrong with it."""
    if not values or not isinstance(spec, dict):
        return
    arguments = spec["arguments"] = spec.get("arguments") or {}
    if not isinstance(arguments, dict):
        return
    declared = arguments["parameters"] = arguments.get("parameters") or []
    if not isinstance(declared, list):
        return
    for name, value in values.items():
        same_name = [each for each in declared if isinstance(each, dict) and each.get("name") == name]
        for parameter in same_name:
            parameter["value"] = value
            parameter.pop("valueFrom", None)
        if not same_name:
            declared.append({"name": name, "value": value})
