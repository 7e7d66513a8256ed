"""One object in a bucket."""

import contextlib
from pathlib import Path
from typing import IO, Protocol

from obstore.store import AzureStore, GCSStore, LocalStore, S3Store

from tiphys.controller.executor.artifacts.object_stores.client_options import CHUNK_BYTES, part_bytes

Store = S3Store | GCSStore | AzureStore | LocalStore

_PARTS_AT_ONCE = 4


class StoredObject(Protocol):
    """What is, or will be, at one key."""

    def size(self) -> int | None:
        """None if there is no such object."""

    def read_into(self, file: IO[bytes]) -> None: ...

    def write(self, path: Path, content_type: str) -> None: ...

    def delete(self) -> None:
        """That there is none is no error."""


class ObstoreObject:
    """A `StoredObject` that obstore reaches."""

    def __init__(self, store: Store, key: str) -> None:
        self._store = store
        self._key = key

    def size(self) -> int | None:
        with contextlib.suppress(FileNotFoundError):
            return self._store.head(self._key)["size"]
        return None

    def read_into(self, file: IO[bytes]) -> None:
        file.writelines(self._store.get(self._key).stream(CHUNK_BYTES))

    def write(self, path: Path, content_type: str) -> None:
        self._store.put(
            self._key,
            path,
            attributes=None if isinstance(self._store, LocalStore) else {"Content-Type": content_type},
            chunk_size=part_bytes(path.stat().st_size),
            max_concurrency=_PARTS_AT_ONCE,
        )

    def delete(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._store.delete(self._key)


def plain_key(key: str) -> str:
    """The nearest key that obstore takes, unless it has `..`."""
    return "/".join(part for part in key.split("/") if part not in ("", "."))
