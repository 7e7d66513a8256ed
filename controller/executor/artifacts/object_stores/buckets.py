"""Opening the bucket that an artifact's location names: S3, GCS, Azure or a local folder."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import urlsplit

from obstore.store import AzureStore, GCSStore, LocalStore, S3Store

from tiphys.controller.executor.artifacts.errors import TransferError
from tiphys.controller.executor.artifacts.object_stores.client_options import RETRIES, TIMEOUTS, required
from tiphys.controller.executor.artifacts.secret_refs import Secrets, read_secret

if TYPE_CHECKING:
    from obstore.store import AzureConfig, ClientConfig, GCSConfig

Store = S3Store | GCSStore | AzureStore | LocalStore


class Bucket(Protocol):
    """Gives out obstore clients for one bucket. With SSE-C, S3 needs a client for each key."""

    def store(self, key: str = "") -> Store:
        """The client for the content at `key`, or for what needs no content."""

    def prepare(self) -> None:
        """Called before an upload, to create the bucket if the location asks for that."""


class _SingleClientBucket:
    def __init__(self, store: Store) -> None:
        self._store = store

    def store(self, key: str = "") -> Store:
        return self._store

    def prepare(self) -> None:
        pass


def open_bucket(kind: str, location: dict[str, Any], secrets: Secrets) -> Bucket:
    if kind == "s3":
        from tiphys.controller.executor.artifacts.object_stores.s3 import S3Bucket

        return S3Bucket(location, secrets)
    return _SingleClientBucket(_OPENERS[kind](location, secrets))


def _folder(location: dict[str, Any], secrets: Secrets) -> Store:
    folder = Path(required(location, "folder", "path"))
    folder.mkdir(0o700, parents=True, exist_ok=True)  # Artifacts and archived logs hold what steps were given.
    return LocalStore(folder, automatic_cleanup=True)


def _gcs(location: dict[str, Any], secrets: Secrets) -> Store:
    key = read_secret(location, "serviceAccountKeySecret", secrets)
    config: GCSConfig = {"service_account_key": key} if key else {}
    return GCSStore(required(location, "gcs", "bucket"), config=config, client_options=TIMEOUTS, retry_config=RETRIES)


def _azure(location: dict[str, Any], secrets: Secrets) -> Store:
    endpoint = required(location, "azure", "endpoint").rstrip("/")
    url = urlsplit(endpoint)
    # An emulator has the account in its path, and Azure in its host.
    account = url.path.strip("/").partition("/")[0] or (url.hostname or "").partition(".")[0]
    config: AzureConfig = {"endpoint": endpoint, "account_name": account}
    if not location.get("useSDKCreds"):
        if not (key := read_secret(location, "accountKeySecret", secrets).strip()):
            raise TransferError("azure.accountKeySecret is required unless useSDKCreds is true")
        config |= {"sas_key": key} if "sig=" in key and "&" in key else {"account_key": key}
    options: ClientConfig = {**TIMEOUTS, "allow_http": url.scheme == "http"}
    container = required(location, "azure", "container")
    return AzureStore(container, config=config, client_options=options, retry_config=RETRIES)


_OPENERS: dict[str, Callable[[dict[str, Any], Secrets], Store]] = {"folder": _folder, "gcs": _gcs, "azure": _azure}
