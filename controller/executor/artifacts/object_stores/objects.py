"""Downloading, uploading, listing and deleting an artifact in an object store.

As in Argo, a file is at its key as written, and a folder's files are under the cleaned key.
"""

import functools
import itertools
import mimetypes
import posixpath
import stat
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from tiphys.controller.executor.artifacts.archives.walk import Found, walk
from tiphys.controller.executor.artifacts.atomic_move import inside, make_folders, new_file
from tiphys.controller.executor.artifacts.errors import ArtifactNotFound, TransferError
from tiphys.controller.executor.artifacts.object_stores.buckets import open_bucket
from tiphys.controller.executor.artifacts.object_stores.client_options import part_bytes
from tiphys.controller.executor.artifacts.object_stores.stored_object import Parts, plain_key
from tiphys.controller.executor.artifacts.secret_refs import Secrets
from tiphys.controller.executor.artifacts.streaming.concurrency import (
    MEMORY_BYTES,
    for_each_object,
    reserved_memory,
    until_abandoned,
)
from tiphys.controller.executor.artifacts.streaming.content import CHUNK_BYTES, Content, content_of
from tiphys.controller.executor.artifacts.streaming.retries import repeated
from tiphys.controller.model.artifacts import Artifact, cleaned, joined, key_of, kind_of

# The modes that Argo's client for each store gives to files and to folders.
_MODES = {"s3": (0o600, 0o700), "gcs": (0o666, 0o700), "azure": (0o666, 0o755), "folder": (0o666, 0o777)}
_DOWNLOAD_BYTES = 4 * CHUNK_BYTES  # The buffers of one object's download.
_UPLOAD_BYTES = MEMORY_BYTES * 3 // 5  # The parts that are on their way at once.


class _Listed(NamedTuple):
    key: str
    size: int
    name: str  # Its path in the artifact.


class ArtifactObjects:
    """The object at an artifact's key or, if the key is a folder, all objects under it."""

    def __init__(self, artifact: Artifact, secrets: Secrets) -> None:
        self._kind = kind_of(artifact)
        self._written = key_of(artifact)
        self._key = self._written if self._kind == "s3" else plain_key(cleaned(self._written))
        if self._kind != "s3" and ".." in self._key.split("/"):
            raise TransferError(f"the key {self._written!r} leads out of its bucket")
        self._bucket = open_bucket(self._kind, artifact[self._kind], secrets)

    def download(self, folder: Path, added_mode: int, unpack: Callable[[Content, int], Path]) -> Path:
        """A folder's objects go to `folder`. One object goes to `unpack`, with its mode. Returns where it all is."""
        file_mode, folder_mode = _MODES[self._kind]
        file_mode |= added_mode & 0o666

        def fetch(listed: _Listed) -> None:
            target = inside(folder, listed.name)
            make_folders(target.parent, folder_mode | added_mode)
            stored = self._bucket.object_at(listed.key)
            with reserved_memory(min(2 * listed.size, _DOWNLOAD_BYTES)), new_file(target, file_mode) as file:
                file.writelines(until_abandoned(stored.read()))

        found = self._to_download()
        if isinstance(found, _Listed):
            return unpack(Content(self._bucket.object_at(found.key).read(), found.size), file_mode)
        for_each_object(lambda each: repeated(functools.partial(fetch, each)), found)
        return folder

    def _to_download(self) -> _Listed | Iterator[_Listed]:
        """Some clients and servers drop a key's extra slashes as they save."""
        for key in dict.fromkeys((self._key, plain_key(self._key))):
            size = self._size_of(key)  # Asked first, as SeaweedFS answers a GET of a folder.
            if self._may_be_folder(key, size) and (under := self._listing(_prefix_of(key))):
                return under
            if size is not None:
                return _Listed(key, size, "")
        if self._kind == "gcs" and (similar := self._listing(self._key)):
            return similar
        raise self._missing()

    def _listing(self, prefix: str) -> Iterator[_Listed] | None:
        """None if it is empty. A large one is never whole in memory."""
        listing = (
            _Listed(key, size, key.lstrip("/").removeprefix(prefix.lstrip("/")))
            for key, size in self._bucket.keys_starting(prefix)
        )
        return itertools.chain([first], listing) if (first := next(listing, None)) else None

    def upload(self, source: Path) -> None:
        if not source.is_dir():
            self.upload_content(content_of(source))
            return
        self._bucket.prepare()
        files = (each for each in walk(source, ".") if self._is_uploaded(each, source))
        for_each_object(lambda each: self._put(content_of(each.path), joined(self._key, each.name)), files)

    def _is_uploaded(self, found: Found, top: Path) -> bool:
        """Of Argo's clients, only that for GCS follows links."""
        if stat.S_ISLNK(found.status.st_mode) and self._kind == "gcs":
            return (target := Path(found.path).resolve()).is_relative_to(top) and target.is_file()
        return stat.S_ISREG(found.status.st_mode)

    def upload_content(self, content: Content) -> None:
        self._bucket.prepare()
        self._put(content, self._key)

    def delete(self, folder_too: bool) -> None:
        if plain_key(cleaned(self._key)).partition("/")[0] in ("", ".."):
            raise TransferError("an artifact with an empty key is not deleted, as that would empty its bucket")
        size = self._size_of(self._key)
        keys = self._keys_under(self._key) if folder_too and self._may_be_folder(self._key, size) else []
        for_each_object(lambda key: self._bucket.object_at(key).delete(), keys)
        if size is not None:  # Last, as it may be the folder itself.
            self._bucket.object_at(self._key).delete()

    def keys(self) -> list[str]:
        if self._kind in ("gcs", "azure"):  # There a key may end in the middle of a name, and may match nothing.
            prefix = _prefix_of(self._key) if self._written.endswith("/") else self._key
            found = self._keys_starting(prefix)
            return [prefix] if self._kind == "gcs" and prefix in found else found
        for key in dict.fromkeys((self._key, plain_key(self._key))):
            if (under := self._keys_under(key)) or not key or self._size_of(key) is not None:
                return under
        raise self._missing()

    def _may_be_folder(self, key: str, size: int | None) -> bool:
        """An empty object may mark a folder: any in Azure's hierarchical accounts, and elsewhere `NAME/`."""
        return size is None or (size == 0 and (self._kind == "azure" or key.endswith("/")))

    def _keys_under(self, key: str) -> list[str]:
        return self._keys_starting(_prefix_of(key))

    def _keys_starting(self, prefix: str) -> list[str]:
        return sorted(key for key, _ in self._bucket.keys_starting(prefix))

    def _size_of(self, key: str) -> int | None:
        return self._bucket.object_at(key).size() if plain_key(key) else None

    def _put(self, content: Content, key: str) -> None:
        if not plain_key(key):
            raise TransferError("a file cannot be saved at an empty key")
        media, encoding = mimetypes.guess_type(posixpath.basename(key))
        stored = self._bucket.object_at(key)
        with reserved_memory(3 * content.size):
            stored.write(_whole_or_in_parts(content), (not encoding and media) or "application/octet-stream")

    def _missing(self) -> ArtifactNotFound:
        return ArtifactNotFound(f"{self._kind}: no key found of name {self._key}")


def _whole_or_in_parts(content: Content) -> bytes | Parts:
    size = part_bytes(content.size)
    start = deque[bytes]()
    room = size
    for chunk in content.chunks:
        start.append(chunk)
        if (room := room - len(chunk)) < 0:
            chunks = itertools.chain((start.popleft() for _ in range(len(start))), content.chunks)
            return Parts(chunks, size, max(1, _UPLOAD_BYTES // size))
    return b"".join(start)


def _prefix_of(key: str) -> str:
    folder = cleaned(key)
    return "" if folder in ("", ".") else f"{folder.rstrip('/')}/"
