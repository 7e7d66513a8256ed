"""What Kubernetes objects have in common: their metadata, and their paths in the API."""

from datetime import datetime
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Raw, Struct

from tiphys.controller.kube.client.errors import ApiError
from tiphys.controller.model.names import API_VERSION


class OwnerReference(Struct, frozen=True, gc=False):
    kind: str = ""
    name: str = ""
    uid: str = ""


class ObjectIdentity(Struct, rename="camel", frozen=True, gc=False):
    """The part of `ObjectMeta` whose size is bounded, for code that reads every watch event or keeps many."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    deletion_timestamp: str | None = None


class ObjectMeta(ObjectIdentity, frozen=True, gc=False):
    """Metadata as the API server sends it. No field is required, since bookmarks and dry runs lack most of them."""

    generate_name: str = ""
    creation_timestamp: datetime | None = None
    deletion_grace_period_seconds: int = 0
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: list[str] = []
    owner_references: list[OwnerReference] = []


class _WithIdentity(Struct):
    metadata: ObjectIdentity


class _WithMetadata(Struct):
    metadata: ObjectMeta


_decode_with_identity = msgspec.json.Decoder(_WithIdentity).decode
_decode_with_metadata = msgspec.json.Decoder(_WithMetadata).decode


def decode_identity(raw_object: bytes | Raw) -> ObjectIdentity:
    return _decode_with_identity(raw_object).metadata


def decode_metadata(raw_object: bytes | Raw) -> ObjectMeta:
    return _decode_with_metadata(raw_object).metadata


class WorkflowObject(Struct):
    """A Workflow or a CronWorkflow, with its spec and status left as JSON.

    Its metadata is kept whole, and not as an `ObjectMeta`, because a status write has to send all of it back.
    """

    metadata: dict[str, Any]
    spec: Raw = Raw(b"null")
    status: Raw = Raw()

    @property
    def path(self) -> str:
        return workflow_path(self.metadata["namespace"], self.metadata["name"])


decode_workflow = msgspec.json.Decoder(WorkflowObject).decode


def workflow_path(namespace: str = "", name: str = "") -> str:
    return path_of(f"/apis/{API_VERSION}", "workflows", namespace, name)


def cron_path(namespace: str = "", name: str = "") -> str:
    return path_of(f"/apis/{API_VERSION}", "cronworkflows", namespace, name)


def pod_path(namespace: str, name: str = "") -> str:
    return path_of("/api/v1", "pods", namespace, name)


def config_map_path(namespace: str, name: str = "") -> str:
    return path_of("/api/v1", "configmaps", namespace, name)


def root_of(api_version: str) -> str:
    """`/api/v1` for the core group, and `/apis/GROUP/VERSION` for any other."""
    if "/" in api_version:
        return _join("/apis", api_version.split("/", 1))
    return _join("/api", [api_version])


def path_of(root: str, plural: str, namespace: str = "", name: str = "") -> str:
    """With no name it is the collection's path, and with no namespace the whole cluster's."""
    segments = ["namespaces", namespace, plural] if namespace else [plural]
    if name:
        segments.append(name)
    return _join(root, segments)


def _join(root: str, segments: list[str]) -> str:
    """Names are users' text, so each stays one segment of the path."""
    for segment in segments:
        if segment in ("", ".", "..") or "/" in segment:
            raise ApiError(400, f"{segment!r} is not a valid name", "BadRequest")
    return "/".join([root, *(quote(segment, safe=":") for segment in segments)])
