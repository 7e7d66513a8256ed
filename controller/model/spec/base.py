"""What every struct of a spec is made of."""

from typing import Any, Literal

from msgspec import Struct

Kubernetes = dict[str, Any]


class Text(str):
    """A string that the author may have written as a number or a boolean."""


class SpecPart(Struct, rename="camel", frozen=True):
    """The base of the spec's structs: immutable, with camelCase field names."""


class SparseSpecPart(SpecPart, frozen=True, omit_defaults=True):
    """A part of the spec that goes into events as plain data, with only what the author wrote."""


class KeyRef(SparseSpecPart, frozen=True):
    """A key of a ConfigMap or a Secret."""

    name: str = ""
    key: str = ""
    optional: bool = False


class Metadata(SparseSpecPart, frozen=True):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Controls(SpecPart, frozen=True, omit_defaults=True):
    """The fields that may be edited while the workflow runs."""

    suspend: bool = False
    shutdown: Literal["", "Stop", "Terminate"] = ""
    active_deadline_seconds: int | None = None
    parallelism: int | None = None
