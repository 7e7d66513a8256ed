"""One object in a bucket."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, Protocol

from obstore.exceptions import BaseError as ObstoreError
from obstore.store import AzureStore, GCSStore, LocalStore, S3Store

from tiphys.controller.executor.artifacts.errors import ConnectionBroke, brief
from tiphys.controller.executor.artifacts.streaming.content import CHUNK_BYTES

if TYPE_CHECKING:
    from obstore import Attributes

Store = S3Store | GCSStore | AzureStore | LocalStore


class Parts(NamedTuple):
    """Content that is too large for one request."""

    chunks: Iterator[bytes]
    part_bytes: int
    at_once: int


class StoredObject(Protocol):
    """What is, or will be, at one key."""

    def size(self) -> int | None:
        """None if there is no such object."""

    def read(self) -> Iterator[bytes]:
        """All of it, or `ConnectionBroke`."""

    def write(self, content: bytes | Parts, content_type: str) -> None:
        """The object appears whole or not at all."""

    def delete(self) -> None:
        """That there is none is no error."""


class ObstoreObject:
    """A `StoredObject` that obstore reaches. It repeats each request that fails, and resumes a download."""

    def __init__(self, store: Store, key: str) -> None:
        self._store = store
        self._key = key

    def size(self) -> int | None:
        with contextlib.suppress(FileNotFoundError):
            return self._store.head(self._key)["size"]
        return None

    def read(self) -> Iterator[bytes]:
        chunks = self._store.get(self._key).stream(CHUNK_BYTES)
        try:
            yield from map(bytes, chunks)
        except ObstoreError as error:
            raise ConnectionBroke(brief(error)) from error

    def write(self, content: bytes | Parts, content_type: str) -> None:
        attributes: Attributes | None = None if isinstance(self._store, LocalStore) else {"Content-Type": content_type}
        if isinstance(content, bytes):
            self._store.put(self._key, content, attributes=attributes, use_multipart=False)
        else:
            chunks, part_bytes, at_once = content
            self._store.put(self._key, chunks, attributes=attributes, chunk_size=part_bytes, max_concurrency=at_once)

    def delete(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._store.delete(self._key)


def plain_key(key: str) -> str:
    """The nearest key that obstore takes, unless it has `..`."""
    return "/".join(part for part in key.split("/") if part not in ("", "."))
