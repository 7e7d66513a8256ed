"""Loading, saving, listing and deleting artifacts of every kind. Each call blocks, and raises only `TransferError`.

Content goes through files, never through memory. A kind's library is imported when that kind is first used.
"""

import contextlib
import posixpath
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tiphys.controller.executor.artifacts import atomic_move, pack, unpack
from tiphys.controller.executor.artifacts.errors import ArtifactNotFound, TransferError
from tiphys.controller.executor.artifacts.secret_refs import Secrets
from tiphys.controller.model.artifacts import NO_REPOSITORY, Artifact, cleaned, kind_of, names_no_file
from tiphys.controller.model.pods import MAX_OUTPUT_BYTES

if TYPE_CHECKING:
    from tiphys.controller.executor.artifacts.object_stores.objects import ArtifactObjects

_PARENT_MODE = 0o700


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
        with atomic_move.scratch_for(destination) as scratch:
            _fetch(artifact, scratch / "fetched", secrets, added_mode)
            content = unpack.unpacked(scratch / "fetched", artifact.get("archive") or {}, scratch / "unpacked")
            atomic_move.move(content, destination)
        if artifact.get("mode") is not None:
            atomic_move.set_mode(destination, artifact["mode"], bool(artifact.get("recurseMode")))


def save(artifact: Artifact, source: Path, secrets: Secrets, modes: dict[Path, int] | None = None) -> None:
    """An archive is first written under TMPDIR. It records `modes` in place of those that the entries have."""
    with _as_transfer_errors(), tempfile.TemporaryDirectory(prefix="tiphys-") as scratch:
        declared = artifact.get("path") or str(source)
        if not source.exists():
            raise ArtifactNotFound(f"{declared}: no such file or directory")
        if not (source.is_file() or source.is_dir()):
            raise TransferError(f"{declared} is not a regular file or directory")
        if not kind_of(artifact):
            raise TransferError(NO_REPOSITORY)
        own_name = source.resolve().name if names_no_file(declared) else posixpath.basename(cleaned(declared))
        name = artifact.get("nameInArchive") or own_name or "artifact"
        archive = artifact.get("archive") or {}
        packed = pack.packed(
            source.resolve(), name if source.is_dir() else own_name, archive, Path(scratch, "packed"), modes or {}
        )
        if kind_of(artifact) == "http":
            from tiphys.controller.executor.artifacts import http

            http.upload(artifact["http"], packed, secrets)
        else:
            _objects(artifact, "saved", secrets).upload(packed)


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


def request(template: dict[str, Any], secrets: Secrets) -> Response:
    """Any status is an answer. A body over MAX_OUTPUT_BYTES is an error, as a part of it could mislead."""
    from tiphys.controller.executor.artifacts import http

    with _as_transfer_errors():
        return Response(*http.send_request(template, secrets, MAX_OUTPUT_BYTES))


def _fetch(artifact: Artifact, path: Path, secrets: Secrets, added_mode: int) -> None:
    match kind_of(artifact):
        case "raw":
            path.write_bytes(artifact["raw"].get("data", "").encode())
        case "http":
            from tiphys.controller.executor.artifacts import http

            http.download(artifact["http"], path, secrets)
        case "git":
            from tiphys.controller.executor.artifacts import git

            git.clone(artifact["git"], path, secrets)
        case _:
            _objects(artifact, "loaded", secrets).download(path, added_mode)


def _objects(artifact: Artifact, verb: str, secrets: Secrets) -> "ArtifactObjects":
    if not (kind := kind_of(artifact)):
        raise TransferError("the artifact has no location")
    if kind in ("raw", "http", "git"):
        raise TransferError(f"{kind} artifacts cannot be {verb}")
    from tiphys.controller.executor.artifacts.object_stores.objects import ArtifactObjects

    return ArtifactObjects(artifact, secrets)


@contextlib.contextmanager
def _as_transfer_errors() -> Iterator[None]:
    try:
        yield
    except TransferError:
        raise
    except OSError as error:
        raise TransferError(f"{error.filename}: {error.strerror}" if error.filename else _brief(error)) from error
    except Exception as error:  # Each library has classes of its own, and most of them are not imported.
        raise TransferError(_brief(error)) from error


def _brief(error: Exception) -> str:
    """obstore repeats each message as a dump of its Rust value."""
    return " ".join(str(error).partition("\n\nDebug source:")[0].split())[:1000] or type(error).__name__
