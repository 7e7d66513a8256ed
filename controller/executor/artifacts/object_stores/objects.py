"""Downloading, uploading, listing and deleting an artifact in an object store."""

import contextlib
import mimetypes
from pathlib import Path
from typing import TYPE_CHECKING

from tiphys.controller.executor.artifacts.atomic_move import inside
from tiphys.controller.executor.artifacts.errors import ArtifactNotFound, TransferError
from tiphys.controller.executor.artifacts.object_stores.buckets import open_bucket
from tiphys.controller.executor.artifacts.pack import walk
from tiphys.controller.executor.artifacts.secret_refs import Secrets
from tiphys.controller.model.artifacts import Artifact, key_of, kind_of

if TYPE_CHECKING:
    from obstore import Attributes

_CHUNK_BYTES = 1 << 20
# S3's limits on a multipart upload.
_MIN_PART_BYTES = 5 << 20
_MAX_PARTS = 10_000
_PARTS_AT_ONCE = 4


class ArtifactObjects:
    """The object at an artifact's key or, if the key is a folder, all objects under it."""

    def __init__(self, artifact: Artifact, secrets: Secrets) -> None:
        self._kind = kind_of(artifact)
        written = key_of(artifact)
        self._key = "/".join(part for part in written.split("/") if part not in ("", "."))
        if ".." in self._key.split("/"):
            raise TransferError(f"the key {written!r} may not hold '..'")
        self._bucket = open_bucket(self._kind, artifact[self._kind], secrets)

    def download(self, path: Path) -> None:
        size = self._size_of(self._key) if self._key else None  # Asked first, as SeaweedFS answers a GET of a folder.
        under = self._keys_under() if self._may_be_folder(size) else []
        if size is None and not under:
            raise self._missing()
        for key in under or [self._key]:
            target = inside(path, key.removeprefix(self._key))
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                file.writelines(self._bucket.store(key).get(key).stream(_CHUNK_BYTES))

    def upload(self, source: Path) -> None:
        self._bucket.prepare()
        for path, key in walk(source, self._key):
            if path.is_file() and not path.is_symlink():
                self._put(path, key.lstrip("/"))

    def delete(self) -> None:
        if not self._key:
            raise TransferError("an artifact with an empty key is not deleted, as that would empty its bucket")
        size = self._size_of(self._key)
        keys = self._keys_under() if self._may_be_folder(size) else []
        if size is not None:
            keys.append(self._key)
        for key in keys:
            with contextlib.suppress(FileNotFoundError):
                self._bucket.store().delete(key)

    def keys(self) -> list[str]:
        under = self._keys_under()
        if not under and self._key and self._size_of(self._key) is None:
            raise self._missing()
        return under

    def _may_be_folder(self, size: int | None) -> bool:
        """Azure's hierarchical accounts keep a folder as an empty blob."""
        return size is None or (size == 0 and self._kind == "azure")

    def _keys_under(self) -> list[str]:
        """obstore drops the slash from `a/`, which marks a folder, so an empty object is checked with a HEAD."""
        listing = self._bucket.store().list(self._key or None, chunk_size=1000)
        sizes = {each["path"]: each["size"] for page in listing for each in page}
        folders = {self._key, *(key[:at] for key in sizes for at, letter in enumerate(key) if letter == "/")}
        return sorted(key for key, size in sizes.items() if size or not (key in folders or self._size_of(key) is None))

    def _size_of(self, key: str) -> int | None:
        with contextlib.suppress(FileNotFoundError):
            return self._bucket.store(key).head(key)["size"]
        return None

    def _put(self, path: Path, key: str) -> None:
        if not key:
            raise TransferError("a file cannot be saved at an empty key")
        media, encoding = mimetypes.guess_type(key)
        attributes: Attributes = {"Content-Type": (not encoding and media) or "application/octet-stream"}
        self._bucket.store(key).put(
            key,
            path,
            attributes=None if self._kind == "folder" else attributes,
            chunk_size=max(_MIN_PART_BYTES, path.stat().st_size // _MAX_PARTS + 1),
            max_concurrency=_PARTS_AT_ONCE,
        )

    def _missing(self) -> ArtifactNotFound:
        return ArtifactNotFound(f"{self._kind}: no key found of name {self._key}")
