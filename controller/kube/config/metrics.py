"""The ConfigMap's `metricsConfig`."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from tiphys.controller.durations import UNITS, ttl_nanoseconds


class Modifier(Struct, rename="camel", frozen=True):
    """Changes to one metric."""

    disabled: bool = False
    disabled_attributes: tuple[str, ...] | None = None
    histogram_buckets: tuple[float, ...] | None = None


class MetricsConfig(Struct, rename="camel", frozen=True):
    enabled: bool = True
    path: Annotated[str, Meta(pattern="^(/|$)")] = ""
    port: Annotated[int, Meta(ge=0, le=65535)] = 0
    secure: bool = True
    metrics_ttl: str = field(default="", name="metricsTTL")
    modifiers: dict[str, Modifier] | None = None
    # These three change nothing: a scrape has no errors to ignore, and Argo's own pays the other two no heed.
    ignore_errors: bool = False
    disable_legacy: bool = False
    temporality: Literal["", "Cumulative", "Delta"] = ""

    def __post_init__(self) -> None:
        if self.ttl < 0:
            raise ValueError("metricsTTL is negative")

    @property
    def ttl(self) -> int:
        """In milliseconds."""
        try:
            return ttl_nanoseconds(self.metrics_ttl) // UNITS["ms"]
        except ValueError as error:
            raise ValueError(f"metricsTTL {self.metrics_ttl!r} is not a duration") from error
