"""An S3 bucket: its address, its credentials and its encryption."""

import base64
import contextlib
import functools
import re
import threading
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from obstore.store import S3Store

from tiphys.controller.executor.artifacts.errors import TransferError
from tiphys.controller.executor.artifacts.object_stores.client_options import RETRIES, TIMEOUTS, required
from tiphys.controller.executor.artifacts.object_stores.stored_object import ObstoreObject, StoredObject, plain_key
from tiphys.controller.executor.artifacts.secret_refs import Secrets, read_secret, secret_bytes
from tiphys.controller.executor.artifacts.streaming.concurrency import MEMORY_BYTES, reserved_memory

if TYPE_CHECKING:
    from obstore.store import ClientConfig, S3Config, S3Credential

DEFAULT_REGION = "us-east-1"

_GLOBAL_ENDPOINT = "s3.amazonaws.com"
_HOST = re.compile(r"[\w.-]+(:\d+)?|\[[\da-fA-F:]+\](:\d+)?")
_REGION_IN_HOST = re.compile(r"[.-]([a-z]{2}(?:-[a-z]+)+-\d+)\.(?:vpce\.)?amazonaws\.com")
_NAMES_BUCKETS_IN_HOST = re.compile(r"\.(amazonaws\.com(\.cn)?|googleapis\.com|aliyuncs\.com)(:\d+)?$")


class S3Bucket:
    """The `Bucket` for an `s3` location. Construction checks the settings and finds the region and credentials."""

    def __init__(self, location: dict[str, Any], secrets: Secrets) -> None:
        self._location = location
        self._name = required(location, "s3", "bucket")
        self._host = required(location, "s3", "endpoint").removesuffix("/")
        self._scheme = "http" if location.get("insecure") else "https"
        if not _HOST.fullmatch(self._host):
            raise TransferError(f"s3.endpoint must be a host, with or without a port, not {self._host!r}")
        if not re.fullmatch(r"\w[\w.:-]*", self._name):
            raise TransferError(f"s3.bucket: {self._name!r} is not the name of a bucket")
        self._ca_certificate = read_secret(location, "caSecret", secrets)
        self._read_encryption(location.get("encryptionOptions") or {}, secrets)
        self._region = location.get("region") or self._find_region()
        if self._host == _GLOBAL_ENDPOINT:
            self._host = f"s3.{self._region}.amazonaws.com"
        self._credential = self._find_credential(secrets)
        self._is_prepared = False
        self._lock = threading.RLock()  # Transfers share this object.

    def object_at(self, key: str) -> StoredObject:
        """obstore starts sooner and sends parts side by side, so it gets every key that it would leave as it is."""
        if key != plain_key(key) or ".." in key.split("/") or not key.isprintable():
            return self._object_as_written(key)
        if not self._password:
            with self._lock:
                return ObstoreObject(self._default_store, key)
        secret = base64.b64encode(self._customer_key(key)).decode()
        return ObstoreObject(self._open({"server_side_encryption": "sse-c", "sse_customer_key_base64": secret}), key)

    def _object_as_written(self, key: str) -> StoredObject:
        from tiphys.controller.executor.artifacts.object_stores.s3_api import S3Object

        on_write = {
            "ServerSideEncryption": self._encryption.get("server_side_encryption"),
            "SSEKMSKeyId": self._encryption.get("sse_kms_key_id"),
            "ChecksumAlgorithm": self._locks_objects() and "SHA256",
        }
        own = {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": self._customer_key(key)} if self._password else {}
        return S3Object(self._client, self._name, key, own, {name: value for name, value in on_write.items() if value})

    def keys_starting(self, prefix: str) -> Iterator[tuple[str, int]]:
        from tiphys.controller.executor.artifacts.object_stores import s3_api

        return s3_api.keys_starting(self._client, self._name, prefix)

    def prepare(self) -> None:
        with self._lock:
            if self._location.get("createBucketIfNotPresent") is not None and not self._is_prepared:
                from tiphys.controller.executor.artifacts.object_stores import aws

                aws.create_bucket(self._client, self._name, self._locks_objects(), self._encryption)
                self._is_prepared = True

    def _locks_objects(self) -> bool:
        return bool((self._location.get("createBucketIfNotPresent") or {}).get("objectLocking"))

    @property
    def _client(self) -> Any:
        with self._lock:
            return self._botocore_client

    @functools.cached_property
    def _botocore_client(self) -> Any:
        from tiphys.controller.executor.artifacts.object_stores import aws

        url = f"{self._scheme}://{self._host}"
        return aws.s3_client(url, self._region, self._is_virtual_hosted(), self._credential, self._ca_file)

    @functools.cached_property
    def _default_store(self) -> S3Store:
        return self._open(self._encryption)

    def _open(self, encryption: "S3Config") -> S3Store:
        virtual_hosted = self._is_virtual_hosted()
        credential = self._credential
        host = f"{self._name}.{self._host}" if virtual_hosted else self._host
        url = f"{self._scheme}://{host}"
        config: S3Config = {
            "endpoint": url,
            "aws_endpoint_url_s3": url,  # Or a variable of that name would win.
            "region": self._region,
            "virtual_hosted_style_request": virtual_hosted,
            "disable_bulk_delete": True,  # Not every server has it.
        }
        if self._locks_objects():
            config["checksum_algorithm"] = "SHA256"  # Such a bucket takes nothing without one.
        options: ClientConfig = {**TIMEOUTS, "allow_http": self._scheme == "http"}
        if self._ca_certificate:
            options["root_certificate"] = self._ca_certificate
        return S3Store(
            self._name,
            config=config | encryption,
            client_options=options,
            retry_config=RETRIES,
            credential_provider=(lambda: credential) if credential else None,
        )

    def _is_virtual_hosted(self) -> bool:
        """Whether the bucket's name goes before the host. A certificate's wildcard covers no name with a dot."""
        if style := self._location.get("addressingStyle"):
            if style not in ("path", "virtual-hosted"):
                raise TransferError(f"s3.addressingStyle must be path or virtual-hosted, not {style!r}")
            return bool(style == "virtual-hosted")
        return "." not in self._name and bool(_NAMES_BUCKETS_IN_HOST.search(self._host))

    def _find_region(self) -> str:
        if named := _REGION_IN_HOST.search(self._host):
            return named[1]
        from tiphys.controller.executor.artifacts.object_stores.s3_region import region_of

        return region_of(f"{self._scheme}://{self._host}/{self._name}", self._ca_file) or DEFAULT_REGION

    def _find_credential(self, secrets: Secrets) -> "S3Credential | None":
        """With none, obstore looks for the identity of the pod or the machine."""
        fields = ("accessKeySecret", "secretKeySecret", "sessionTokenSecret")
        access, key, token = (read_secret(self._location, field, secrets).strip() for field in fields)
        if access and key:
            return {"access_key_id": access, "secret_access_key": key, "token": token or None, "expires_at": None}
        if access or key:
            raise TransferError("s3.accessKeySecret and s3.secretKeySecret go together")
        if not (self._location.get("roleARN") or self._location.get("useSDKCreds")):
            return None
        from tiphys.controller.executor.artifacts.object_stores import aws

        return aws.credential(self._region, self._location.get("roleARN", ""))

    def _read_encryption(self, options: dict[str, Any], secrets: Secrets) -> None:
        password = read_secret(options, "serverSideCustomerKeySecret", secrets)
        kms_key = options.get("kmsKeyId")
        if options.get("kmsEncryptionContext"):
            raise TransferError("s3.encryptionOptions.kmsEncryptionContext is not supported")
        if password and (kms_key or self._scheme == "http"):
            raise TransferError(
                "s3.encryptionOptions.serverSideCustomerKeySecret goes with neither kmsKeyId nor insecure"
            )
        self._password = password if options.get("enableEncryption") else ""
        self._encryption: S3Config = {}
        if options.get("enableEncryption") and kms_key:
            self._encryption = {"server_side_encryption": "aws:kms", "sse_kms_key_id": kms_key}
        elif options.get("enableEncryption") and not password:
            self._encryption = {"server_side_encryption": "AES256"}

    def _customer_key(self, key: str) -> bytes:
        """One for each object, with the parameters of MinIO's client, so that Argo can read it too."""
        from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

        derivation = Argon2id(salt=f"{self._name}{key}".encode(), length=32, iterations=1, lanes=4, memory_cost=1 << 16)
        with reserved_memory(MEMORY_BYTES):  # It takes 64 MiB.
            return derivation.derive(secret_bytes(self._password))

    @functools.cached_property
    def _ca_file(self) -> str | None:
        """It lasts as long as this object."""
        if not self._ca_certificate:
            return None
        from tiphys.controller.executor.artifacts import http

        files = contextlib.ExitStack()
        weakref.finalize(self, files.close)
        return files.enter_context(http.as_file(self._ca_certificate))
