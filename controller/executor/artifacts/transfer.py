"""Loading, saving, listing and deleting artifacts of every kind. Each call blocks, and raises only `TransferError`.

Content is packed and unpacked as it is sent, and is never whole in memory. A kind's library is imported when that kind
is first used.
"""

import contextlib
import functools
import posixpath
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tiphys.controller.executor.artifacts import atomic_move
from tiphys.controller.executor.artifacts.archives import gzip_stream
from tiphys.controller.executor.artifacts.errors import ArtifactNotFound, TransferError, brief
from tiphys.controller.executor.artifacts.secret_refs import Secrets
from tiphys.controller.executor.artifacts.streaming.concurrency import reserved_memory
from tiphys.controller.executor.artifacts.streaming.content import Content
from tiphys.controller.executor.artifacts.streaming.retries import repeated
from tiphys.controller.model.artifacts import NO_REPOSITORY, Artifact, archive_of, cleaned, kind_of, names_no_file

if TYPE_CHECKING:
    from tiphys.controller.executor.artifacts.object_stores.objects import ArtifactObjects

_PARENT_MODE = 0o700
_FILE_MODE = 0o666


class Response(NamedTuple):
    """The response to an `http` template's request."""

    status_code: int
    headers: dict[str, list[str]]
    body: str


def load(artifact: Artifact, destination: Path, secrets: Secrets) -> None:
    """A file or a folder appears at `destination`. A folder that is already there is added to.

    Modes are those that Argo gives, less the umask. With `readableByAll`, no store or parent folder is private.
    """
    added_mode = 0o055 if artifact.get("readableByAll") else 0
    with _as_transfer_errors():
        atomic_move.make_folders(destination.parent, _PARENT_MODE | added_mode)
        repeated(functools.partial(_load_once, artifact, destination, secrets, added_mode))
        if artifact.get("mode") is not None:
            atomic_move.set_mode(destination, artifact["mode"], bool(artifact.get("recurseMode")))


def save(artifact: Artifact, source: Path, secrets: Secrets) -> None:
    """Only a zip, and an archive for a URL, are first written under TMPDIR."""
    with _as_transfer_errors():
        declared = artifact.get("path") or str(source)
        if not source.exists():
            raise ArtifactNotFound(f"{declared}: no such file or directory")
        if not (source.is_file() or source.is_dir()):
            raise TransferError(f"{declared} is not a regular file or directory")
        source = source.resolve()
        name = source.name if names_no_file(declared) else posixpath.basename(cleaned(declared))
        name = (source.is_dir() and artifact.get("nameInArchive")) or name or "artifact"
        if archive_of(artifact) == "none":
            _upload(artifact, source, secrets)
        elif archive_of(artifact) == "zip":
            from tiphys.controller.executor.artifacts.archives import zips

            with _scratch_file() as packed:
                zips.pack(source, name, packed)
                _upload(artifact, packed, secrets)
        else:
            from tiphys.controller.executor.artifacts.archives.tar_writer import tar_of

            save_tar(artifact, tar_of(source, name), secrets)


def save_tar(artifact: Artifact, tar: Content, secrets: Secrets) -> None:
    level = ((artifact.get("archive") or {}).get("tar") or {}).get("compressionLevel")
    with _as_transfer_errors(), contextlib.closing(gzip_stream.compressed(tar.chunks, level)) as chunks:
        if kind_of(artifact) != "http":
            _objects(artifact, "saved", secrets).upload_content(Content(chunks, tar.size))
            return
        with _scratch_file() as packed:  # Many servers want the length first.
            with reserved_memory(2 * tar.size), packed.open("wb") as file:
                file.writelines(chunks)
            _upload(artifact, packed, secrets)


def delete(artifact: Artifact, secrets: Secrets) -> None:
    """The object at its key, or else all under it. That there is none is no error.

    An unarchived `.` lies among the pod's other artifacts and logs, so as in Argo its files stay.
    """
    with _as_transfer_errors():
        _objects(artifact, "deleted", secrets).delete(folder_too=not names_no_file(artifact.get("path", "")))


def keys(artifact: Artifact, secrets: Secrets) -> list[str]:
    """The whole keys of all under its key, in order."""
    with _as_transfer_errors():
        return _objects(artifact, "listed", secrets).keys()


def text_of(artifact: Artifact, secrets: Secrets, limit: int) -> str:
    with _as_transfer_errors(), tempfile.TemporaryDirectory(prefix="tiphys-") as scratch:
        path = Path(scratch, "text")
        load(artifact | {"mode": None}, path, secrets)
        if not path.is_file():
            raise TransferError("the artifact is not a single file")
        if path.stat().st_size > limit:
            raise TransferError(f"the artifact is larger than {limit} bytes")
        return path.read_bytes().decode()


def request(template: dict[str, Any], secrets: Secrets, limit: int) -> Response:
    """Any status is an answer. A body over `limit` is an error, as a part of it could mislead."""
    from tiphys.controller.executor.artifacts import http

    with _as_transfer_errors():
        return Response(*http.send_request(template, secrets, limit))


def _load_once(artifact: Artifact, destination: Path, secrets: Secrets, added_mode: int) -> None:
    with atomic_move.scratch_for(destination) as scratch:
        atomic_move.move(_fetch(artifact, scratch, secrets, added_mode), destination)


def _fetch(artifact: Artifact, scratch: Path, secrets: Secrets, added_mode: int) -> Path:
    from tiphys.controller.executor.artifacts.archives.unpack import unpacked

    def unpack(content: Content, mode: int = _FILE_MODE) -> Path:
        return unpacked(content, mode, archive_of(artifact), scratch)

    match kind_of(artifact):
        case "raw":
            data = artifact["raw"].get("data", "").encode()
            return unpack(Content(iter([data]), len(data)))
        case "http":
            from tiphys.controller.executor.artifacts import http

            with http.download(artifact["http"], secrets) as content:
                return unpack(content)
        case "git":
            from tiphys.controller.executor.artifacts import git

            git.clone(artifact["git"], scratch / "fetched", secrets)
            return scratch / "fetched"
        case _:
            return _objects(artifact, "loaded", secrets).download(scratch / "fetched", added_mode, unpack)


def _upload(artifact: Artifact, source: Path, secrets: Secrets) -> None:
    if kind_of(artifact) == "http":
        from tiphys.controller.executor.artifacts import http

        repeated(functools.partial(http.upload, artifact["http"], source, secrets))
    else:
        _objects(artifact, "saved", secrets).upload(source)


def _objects(artifact: Artifact, verb: str, secrets: Secrets) -> "ArtifactObjects":
    if not (kind := kind_of(artifact)):
        raise TransferError(NO_REPOSITORY if verb == "saved" else "the artifact has no location")
    if kind in ("raw", "http", "git"):
        raise TransferError(f"{kind} artifacts cannot be {verb}")
    from tiphys.controller.executor.artifacts.object_stores.objects import ArtifactObjects

    return ArtifactObjects(artifact, secrets)


@contextlib.contextmanager
def _scratch_file() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tiphys-") as scratch:
        yield Path(scratch, "packed").resolve()


@contextlib.contextmanager
def _as_transfer_errors() -> Iterator[None]:
    try:
        yield
    except TransferError:
        raise
    except OSError as error:
        raise TransferError(f"{error.filename}: {error.strerror}" if error.filename else brief(error)) from error
    except Exception as error:  # Each library has classes of its own, and most of them are not imported.
        raise TransferError(brief(error)) from error
