"""Opening the bucket that an artifact's location names: S3, GCS, Azure or a local folder."""

import functools
import itertools
import json
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import urlsplit

from obstore.store import AzureStore, GCSStore, LocalStore

from tiphys.controller.executor.artifacts.errors import TransferError
from tiphys.controller.executor.artifacts.object_stores.client_options import RETRIES, TIMEOUTS, required
from tiphys.controller.executor.artifacts.object_stores.stored_object import ObstoreObject, Store, StoredObject
from tiphys.controller.executor.artifacts.secret_refs import Secrets, read_secret

if TYPE_CHECKING:
    from obstore.store import AzureConfig, ClientConfig, GCSConfig

_SHARED_SECONDS = 60
_opening = threading.Lock()


class Bucket(Protocol):
    """The objects of one bucket."""

    def object_at(self, key: str) -> StoredObject: ...

    def keys_starting(self, prefix: str) -> Iterator[tuple[str, int]]:
        """Each with its size, and without the empty objects that only mark a folder."""

    def prepare(self) -> None:
        """Called before an upload, to create the bucket if the location asks for that."""


class _ObstoreBucket:
    def __init__(self, store: Store) -> None:
        self._store = store

    def object_at(self, key: str) -> StoredObject:
        return ObstoreObject(self._store, key)

    def keys_starting(self, prefix: str) -> Iterator[tuple[str, int]]:
        """obstore drops the slash from `a/`, which marks a folder, so an empty object is checked with a HEAD."""
        sizes = dict(self._sizes(prefix))
        folders = {key[:at] for key in sizes for at, letter in enumerate(key) if letter == "/"}
        for key, size in sizes.items():
            if size or not (key in folders or self.object_at(key).size() is None):
                yield key, size

    def _sizes(self, prefix: str) -> Iterator[tuple[str, int]]:
        """obstore lists only whole folders, so the start of a name is looked for in the folder that holds it."""
        folder, _, start = prefix.rpartition("/")
        folders = [folder]
        listings = []
        if start:
            level = self._store.list_with_delimiter(folder or None)
            folders = [each for each in level["common_prefixes"] if each.startswith(prefix)]
            listings.append(level["objects"])
        pages = (page for each in folders for page in self._store.list(each or None, chunk_size=1000))
        for page in itertools.chain(listings, pages):
            yield from ((each["path"], each["size"]) for each in page if each["path"].startswith(prefix))

    def prepare(self) -> None:
        pass


def open_bucket(kind: str, location: dict[str, Any], secrets: Secrets) -> Bucket:
    """Artifacts in one bucket share its client and connections, until its credentials might be growing old."""
    settings = json.dumps({field: value for field, value in location.items() if field not in ("key", "blob")})
    with _opening:
        return _opened(kind, settings, secrets, time.monotonic() // _SHARED_SECONDS)


@functools.lru_cache(maxsize=8)
def _opened(kind: str, settings: str, secrets: Secrets, period: float) -> Bucket:
    location = json.loads(settings)
    if kind == "s3":
        from tiphys.controller.executor.artifacts.object_stores.s3 import S3Bucket

        return S3Bucket(location, secrets)
    return _ObstoreBucket(_OPENERS[kind](location, secrets))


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
