"""The bodies of templates that neither run one container nor call other templates, as authors write them."""

from msgspec import field

from tiphys.controller.model.spec.artifacts import ArtifactSpec
from tiphys.controller.model.spec.base import KeyRef, Kubernetes, SparseSpecPart, SpecPart, Text


class Suspend(SpecPart, frozen=True):
    duration: Text = Text()


class ManifestFrom(SpecPart, frozen=True):
    artifact: ArtifactSpec | None = None


class Resource(SpecPart, frozen=True):
    action: str = ""
    manifest: str = ""
    manifest_from: ManifestFrom | None = None
    flags: list[str] = []
    merge_strategy: str = ""
    set_owner_reference: bool = False
    success_condition: str = ""
    failure_condition: str = ""


class ContainerRetries(SpecPart, frozen=True):
    retries: Text | None = None
    duration: Text = Text()


class ContainerSet(SpecPart, frozen=True):
    containers: list[Kubernetes] = []  # Each may also have `dependencies`.
    volume_mounts: list[Kubernetes] = []
    retry_strategy: ContainerRetries | None = None


class HeaderSource(SparseSpecPart, frozen=True):
    secret_key_ref: KeyRef | None = None


class HttpHeader(SparseSpecPart, frozen=True):
    name: str = ""
    value: str = ""
    value_from: HeaderSource | None = None


class BodySource(SparseSpecPart, frozen=True):
    base64: str = field(default="", name="bytes")


class Http(SparseSpecPart, frozen=True):
    url: str = ""
    method: str = ""
    headers: list[HttpHeader] = []
    body: str = ""
    body_from: BodySource | None = None
    timeout_seconds: int | None = None
    insecure_skip_verify: bool = False
    success_condition: str = ""


class DataSource(SpecPart, frozen=True):
    artifact_paths: ArtifactSpec | None = None


class Transformation(SpecPart, frozen=True):
    expression: str = ""


class Data(SpecPart, frozen=True):
    source: DataSource = DataSource()
    transformation: list[Transformation] = []
