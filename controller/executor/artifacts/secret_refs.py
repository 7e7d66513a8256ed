"""The Secrets that an artifact or an HTTP request refers to. The controller imports this, so it stays light."""

from collections.abc import Callable
from typing import Any

from tiphys.controller.executor.artifacts.errors import TransferError

# From a Secret's name and a key to the value. Raises `TransferError`, `OSError` or `LookupError` if there is none.
Secrets = Callable[[str, str], bytes]


def secrets_needed(spec: Any) -> set[tuple[str, str]]:
    """The name and key of each, for an artifact, an HTTP request or a list of them."""
    if isinstance(spec, list | tuple):
        return set().union(*map(secrets_needed, spec))
    if not isinstance(spec, dict):
        return set()
    needed = set[tuple[str, str]]()
    for field, value in spec.items():
        if not (field.endswith("Secret") or field == "secretKeyRef"):
            needed |= secrets_needed(value)
        elif isinstance(value, dict) and value.get("name"):
            needed.add((value["name"], value.get("key", "")))
    return needed


def read_secret(owner: dict[str, Any], field: str, secrets: Secrets) -> str:
    """The value that `field` refers to, or nothing if it refers to none."""
    reference = owner.get(field) or {}
    if not (name := reference.get("name")):
        return ""
    key = reference.get("key", "")
    try:
        return secrets(name, key).decode(errors="surrogateescape")
    except (TransferError, OSError, LookupError) as error:  # A missing Secret is not a missing artifact.
        if reference.get("optional"):
            return ""
        raise TransferError(f"{field}: cannot read the key '{key}' of the Secret '{name}': {error}") from error


def secret_bytes(value: str) -> bytes:
    """A secret's own bytes, which need not be UTF-8."""
    return value.encode(errors="surrogateescape")
