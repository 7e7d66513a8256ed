"""An artifact with its variables resolved, as plain data in Argo's shape, and what can be said of its location.

Beside Argo's kinds of location there is `folder`, with a `path` and a `key`, which is the repository of a local run.
"""

import posixpath
from typing import Any
from urllib.parse import quote, unquote, urlsplit

Artifact = dict[str, Any]

# For each kind of location: the field that holds its key, and those that it needs to stand without a repository.
_KINDS = {
    "s3": ("key", ("endpoint", "bucket", "key")),
    "gcs": ("key", ("bucket", "key")),
    "azure": ("blob", ("endpoint", "container", "blob")),
    "folder": ("key", ("path", "key")),
    "http": ("url", ("url",)),
    "git": ("", ("repo",)),
    "raw": ("", ()),
}
NO_REPOSITORY = "You need to configure artifact storage: no artifactRepository is set"
KEY_FORMATS = ("keyFormat", "blobNameFormat", "keyPrefix")


def cleaned(path: str) -> str:
    """The shortest spelling of a path or a key. `normpath` alone would keep two slashes at its start."""
    return posixpath.normpath(f"/{path.lstrip('/')}" if path.startswith("/") else path) if path else ""


def joined(*parts: str) -> str:
    """Cleaned, and with a part that starts with a slash still below those before it."""
    return cleaned("/".join(filter(None, parts)))


def names_no_file(path: str) -> bool:
    """Whether the path, like `.`, does not say what its folder is called."""
    return bool(path) and posixpath.basename(cleaned(path)) in ("", ".", "..")


def kind_of(artifact: Artifact) -> str:
    return next((kind for kind in _KINDS if isinstance(artifact.get(kind), dict)), "")


def archive_of(artifact: Artifact) -> str:
    """The archive strategy that it names, if any."""
    return next((kind for kind in ("none", "zip", "tar") if (artifact.get("archive") or {}).get(kind) is not None), "")


def location_of(artifact: Artifact) -> Artifact:
    return {kind: artifact[kind]} if (kind := kind_of(artifact)) else {}


def without_location(artifact: Artifact) -> Artifact:
    return {field: value for field, value in artifact.items() if field not in _KINDS}


def key_of(artifact: Artifact) -> str:
    return str(artifact[kind].get(_KINDS[kind][0], "")) if (kind := kind_of(artifact)) else ""


def place_of(artifact: Artifact) -> str:
    """Its key as a path, for telling whether two artifacts of one pod may overwrite each other."""
    return joined("/", key_of(artifact))


def has_location(artifact: Artifact) -> bool:
    return bool(kind := kind_of(artifact)) and all(artifact[kind].get(field) for field in _KINDS[kind][1])


def at_key(location: Artifact, key: str) -> Artifact:
    """The location of `key` in a repository, or beside another artifact."""
    kind = kind_of(location)
    return {kind: {k: v for k, v in location[kind].items() if k not in KEY_FORMATS} | {_KINDS[kind][0]: key}}


def below(artifact: Artifact, path: str) -> Artifact:
    """The artifact at a sub-path of this one."""
    if kind_of(artifact) == "http":
        return artifact | _at_url_path(artifact, joined("/", unquote(urlsplit(key_of(artifact)).path), path))
    return artifact | at_key(artifact, joined(key_of(artifact), path))


def _at_url_path(location: Artifact, path: str) -> Artifact:
    """The query stays."""
    return at_key(location, urlsplit(key_of(location))._replace(path=quote(path, safe="/$&+,:;=@{}")).geturl())


def located(artifact: Artifact, repository: Artifact) -> Artifact:
    """The artifact with its whole location. One that has only a key is in the repository."""
    if has_location(artifact):
        return artifact
    place = _at_url_path if kind_of(repository) == "http" else at_key
    return without_location(artifact) | place(repository, key_of(artifact))


def shortened(artifact: Artifact, repository: Artifact) -> Artifact:
    """As a status shows it: with only its key, if that says all."""
    kind = kind_of(artifact)
    key = key_of(artifact)
    if kind and kind == kind_of(repository) and location_of(artifact) == at_key(repository, key):
        return artifact | at_key({kind: {}}, key)
    return artifact
