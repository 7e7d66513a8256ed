"""Artifacts and their locations, as authors write them."""

from typing import Any

from msgspec import field

from tiphys.controller.model.spec.base import KeyRef, Metadata, SparseSpecPart


class NewBucket(SparseSpecPart, frozen=True):
    object_locking: bool = False


class S3Encryption(SparseSpecPart, frozen=True):
    enable_encryption: bool = False
    kms_key_id: str = ""
    server_side_customer_key_secret: KeyRef | None = None


class S3(SparseSpecPart, frozen=True):
    endpoint: str = ""
    bucket: str = ""
    key: str = ""
    region: str = ""
    insecure: bool = False
    addressing_style: str = ""
    access_key_secret: KeyRef | None = None
    secret_key_secret: KeyRef | None = None
    session_token_secret: KeyRef | None = None
    ca_secret: KeyRef | None = None
    role_arn: str = field(default="", name="roleARN")
    use_sdk_creds: bool = field(default=False, name="useSDKCreds")
    create_bucket_if_not_present: NewBucket | None = None
    encryption_options: S3Encryption | None = None


class Gcs(SparseSpecPart, frozen=True):
    bucket: str = ""
    key: str = ""
    service_account_key_secret: KeyRef | None = None


class Azure(SparseSpecPart, frozen=True):
    endpoint: str = ""
    container: str = ""
    blob: str = ""
    account_key_secret: KeyRef | None = None
    use_sdk_creds: bool = field(default=False, name="useSDKCreds")


class Git(SparseSpecPart, frozen=True):
    repo: str = ""
    revision: str = ""
    branch: str = ""
    depth: int | None = None
    fetch: list[str] = []
    single_branch: bool = False
    disable_submodules: bool = False
    username_secret: KeyRef | None = None
    password_secret: KeyRef | None = None
    ssh_private_key_secret: KeyRef | None = None
    insecure_ignore_host_key: bool = False
    insecure_skip_tls: bool = field(default=False, name="insecureSkipTLS")


class Header(SparseSpecPart, frozen=True):
    name: str = ""
    value: str = ""


class BasicAuth(SparseSpecPart, frozen=True):
    username_secret: KeyRef | None = None
    password_secret: KeyRef | None = None


class ClientCert(SparseSpecPart, frozen=True):
    client_cert_secret: KeyRef | None = None
    client_key_secret: KeyRef | None = None


class EndpointParam(SparseSpecPart, frozen=True):
    key: str = ""
    value: str = ""


class OAuth2(SparseSpecPart, frozen=True):
    client_id_secret: KeyRef | None = field(default=None, name="clientIDSecret")
    client_secret_secret: KeyRef | None = None
    token_url_secret: KeyRef | None = field(default=None, name="tokenURLSecret")
    scopes: list[str] = []
    endpoint_params: list[EndpointParam] = []


class HttpAuth(SparseSpecPart, frozen=True):
    basic_auth: BasicAuth | None = None
    client_cert: ClientCert | None = None
    oauth2: OAuth2 | None = None


class HttpLocation(SparseSpecPart, frozen=True):
    url: str = ""
    headers: list[Header] = []
    auth: HttpAuth | None = None
    save_stream_via_file: bool = False  # About uploads through Argo Server, never a step's.


class RawData(SparseSpecPart, frozen=True):
    data: str = ""


class Location(SparseSpecPart, frozen=True):
    archive_logs: bool | None = None
    s3: S3 | None = None
    gcs: Gcs | None = None
    azure: Azure | None = None
    git: Git | None = None
    http: HttpLocation | None = None
    raw: RawData | None = None


class Tar(SparseSpecPart, frozen=True):
    compression_level: int | None = None


class Archive(SparseSpecPart, frozen=True):
    tar: Tar | None = None
    zip: dict[str, Any] | None = None
    none: dict[str, Any] | None = None


class ArtifactGc(SparseSpecPart, frozen=True):
    strategy: str = ""
    service_account_name: str = ""
    pod_metadata: Metadata | None = None


class WorkflowArtifactGc(ArtifactGc, frozen=True):
    force_finalizer_removal: bool = False
    pod_spec_patch: str = ""


class ArtifactSpec(Location, frozen=True):
    name: str = ""
    path: str = ""
    source: str = field(default="", name="from")
    from_expression: str = ""
    sub_path: str = ""
    optional: bool = False
    mode: int | None = None
    recurse_mode: bool = False
    global_name: str = ""
    archive: Archive | None = None
    artifact_gc: ArtifactGc | None = field(default=None, name="artifactGC")


class RepositoryRef(SparseSpecPart, frozen=True):
    config_map: str = ""
    key: str = ""
