"""Downloading, uploading, listing and deleting an artifact in an object store.

As in Argo, a file is at its key as written, and a folder's files are under the cleaned key.
"""

import mimetypes
import posixpath
from pathlib import Path

from tiphys.controller.executor.artifacts.atomic_move import inside, make_folders, new_file
from tiphys.controller.executor.artifacts.errors import ArtifactNotFound, TransferError
from tiphys.controller.executor.artifacts.object_stores.buckets import open_bucket
from tiphys.controller.executor.artifacts.object_stores.stored_object import plain_key
from tiphys.controller.executor.artifacts.pack import walk
from tiphys.controller.executor.artifacts.secret_refs import Secrets
from tiphys.controller.model.artifacts import Artifact, cleaned, joined, key_of, kind_of

# The modes that Argo's client for each store gives to files and to folders.
_MODES = {"s3": (0o600, 0o700), "gcs": (0o666, 0o700), "azure": (0o666, 0o755), "folder": (0o666, 0o777)}


class ArtifactObjects:
    """The object at an artifact's key or, if the key is a folder, all objects under it."""

    def __init__(self, artifact: Artifact, secrets: Secrets) -> None:
        self._kind = kind_of(artifact)
        self._written = key_of(artifact)
        self._key = self._written if self._kind == "s3" else plain_key(cleaned(self._written))
        if self._kind != "s3" and ".." in self._key.split("/"):
            raise TransferError(f"the key {self._written!r} leads out of its bucket")
        self._bucket = open_bucket(self._kind, artifact[self._kind], secrets)

    def download(self, path: Path, added_mode: int) -> None:
        file_mode, folder_mode = _MODES[self._kind]
        for key, name in self._to_download().items():
            target = inside(path, name)
            make_folders(target.parent, folder_mode | added_mode)
            with new_file(target, file_mode | added_mode & 0o666) as file:
                self._bucket.object_at(key).read_into(file)

    def _to_download(self) -> dict[str, str]:
        """Each key, with its path in the artifact. Some clients and servers drop a key's extra slashes as they save."""
        for key in dict.fromkeys((self._key, plain_key(self._key))):
            size = self._size_of(key)  # Asked first, as SeaweedFS answers a GET of a folder.
            if self._may_be_folder(key, size) and (under := self._keys_under(key)):
                folder = _prefix_of(key).lstrip("/")
                return {each: each.lstrip("/").removeprefix(folder) for each in under}
            if size is not None:
                return {key: ""}
        if self._kind == "gcs" and (similar := self._bucket.keys_starting(self._key)):
            return {each: each.removeprefix(self._key) for each in similar}
        raise self._missing()

    def upload(self, source: Path) -> None:
        self._bucket.prepare()
        if not source.is_dir():
            self._put(source, self._key)
            return
        for path, name in walk(source, "."):
            if path.is_symlink() and not (self._kind == "gcs" and path.resolve().is_relative_to(source)):
                continue  # Of Argo's clients, only that for GCS follows links.
            if path.is_file():
                self._put(path, joined(self._key, name))

    def delete(self, folder_too: bool) -> None:
        if plain_key(cleaned(self._key)).partition("/")[0] in ("", ".."):
            raise TransferError("an artifact with an empty key is not deleted, as that would empty its bucket")
        size = self._size_of(self._key)
        keys = self._keys_under(self._key) if folder_too and self._may_be_folder(self._key, size) else []
        if size is not None:
            keys.append(self._key)
        for key in keys:
            self._bucket.object_at(key).delete()

    def keys(self) -> list[str]:
        if self._kind in ("gcs", "azure"):  # There a key may end in the middle of a name, and may match nothing.
            prefix = _prefix_of(self._key) if self._written.endswith("/") else self._key
            found = self._bucket.keys_starting(prefix)
            return [prefix] if self._kind == "gcs" and prefix in found else found
        for key in dict.fromkeys((self._key, plain_key(self._key))):
            if (under := self._keys_under(key)) or not key or self._size_of(key) is not None:
                return under
        raise self._missing()

    def _may_be_folder(self, key: str, size: int | None) -> bool:
        """An empty object may mark a folder: any in Azure's hierarchical accounts, and elsewhere `NAME/`."""
        return size is None or (size == 0 and (self._kind == "azure" or key.endswith("/")))

    def _keys_under(self, key: str) -> list[str]:
        return self._bucket.keys_starting(_prefix_of(key))

    def _size_of(self, key: str) -> int | None:
        return self._bucket.object_at(key).size() if plain_key(key) else None

    def _put(self, path: Path, key: str) -> None:
        if not plain_key(key):
            raise TransferError("a file cannot be saved at an empty key")
        media, encoding = mimetypes.guess_type(posixpath.basename(key))
        self._bucket.object_at(key).write(path, (not encoding and media) or "application/octet-stream")

    def _missing(self) -> ArtifactNotFound:
        return ArtifactNotFound(f"{self._kind}: no key found of name {self._key}")


def _prefix_of(key: str) -> str:
    folder = cleaned(key)
    return "" if folder in ("", ".") else f"{folder.rstrip('/')}/"
