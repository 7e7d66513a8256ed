"""An artifact with its variables resolved, as plain data in Argo's shape, and what can be said of its location.

Beside Argo's kinds of location there is `folder`, with a `path` and a `key`, which is the repository of a local run.
"""

import posixpath
from typing import Any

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
KEY_FORMATS = ("keyFormat", "blobNameFormat", "keyPrefix")


def kind_of(artifact: Artifact) -> str:
    return next((kind for kind in _KINDS if isinstance(artifact.get(kind), dict)), "")


def location_of(artifact: Artifact) -> Artifact:
    return {kind: artifact[kind]} if (kind := kind_of(artifact)) else {}


def without_location(artifact: Artifact) -> Artifact:
    return {field: value for field, value in artifact.items() if field not in _KINDS}


def key_of(artifact: Artifact) -> str:
    return str(artifact[kind].get(_KINDS[kind][0], "")) if (kind := kind_of(artifact)) else ""


def has_location(artifact: Artifact) -> bool:
    return bool(kind := kind_of(artifact)) and all(artifact[kind].get(field) for field in _KINDS[kind][1])


def at_key(location: Artifact, key: str) -> Artifact:
    """The location of `key` in a repository, or beside another artifact."""
    kind = kind_of(location)
    return {kind: {k: v for k, v in location[kind].items() if k not in KEY_FORMATS} | {_KINDS[kind][0]: key}}


def below(artifact: Artifact, path: str) -> Artifact:
    """The artifact at a sub-path of this one."""
    return artifact | at_key(artifact, posixpath.join(key_of(artifact), path.lstrip("/")))


def located(artifact: Artifact, repository: Artifact) -> Artifact:
    """The artifact with its whole location. One that has only a key is in the repository."""
    return artifact if has_location(artifact) else without_location(artifact) | at_key(repository, key_of(artifact))


def shortened(artifact: Artifact, repository: Artifact) -> Artifact:
    """As a status shows it: with only its key, if that says all."""
    kind = kind_of(artifact)
    key = key_of(artifact)
    if kind and kind == kind_of(repository) and location_of(artifact) == at_key(repository, key):
        return artifact | at_key({kind: {}}, key)
    return artifact
