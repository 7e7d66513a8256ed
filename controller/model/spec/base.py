"""What every struct of a spec is made of."""

from typing import Any, Literal

from msgspec import Struct

Kubernetes = dict[str, Any]


class Text(str):
    """A string that the author may have written as a number or a boolean."""


class SpecPart(Struct, rename="camel", frozen=True):
    pass


class Sparse(SpecPart, frozen=True, omit_defaults=True):
    """It goes into events as plain data, with only what the author wrote."""


class KeyRef(Sparse, frozen=True):
    """A key of a ConfigMap or a Secret."""

    name: str = ""
    key: str = ""
    optional: bool = False


class Metadata(Sparse, frozen=True):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Controls(SpecPart, frozen=True, omit_defaults=True):
    """The fields that may be edited while the workflow runs."""

    suspend: bool = False
    shutdown: Literal["", "Stop", "Terminate"] = ""
    active_deadline_seconds: int | None = None
    parallelism: int | None = None
