"""Argo's `resourcesDuration`: for each resource, what the containers asked for times the seconds that they ran."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from decimal import Decimal

_QUANTITY = re.compile(r"([-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?)([a-zA-Z]*)")
_SUFFIXES = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
    **{f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
}
_DEFAULT_REQUESTS = {"cpu": "100m", "memory": "100Mi"}
_UNITS = {"memory": "100Mi", "storage": "10Gi", "ephemeral-storage": "10Gi"}


def usage_of(containers: Iterable[tuple[Mapping[str, str], int]]) -> dict[str, int]:
    total = Counter[str]()
    for asked, seconds in containers:
        for name, quantity in {**_DEFAULT_REQUESTS, **asked}.items():
            # A very short container's end can be stamped before its start.
            total[name] += int(amount_of(quantity) * max(seconds, 0) / amount_of(_UNITS.get(name, "1")))
    return dict(total)


def amount_of(quantity: str) -> Decimal:
    """The API server has checked it."""
    match = _QUANTITY.fullmatch(quantity)
    return Decimal(match[1]) * _SUFFIXES[match[2]] if match else Decimal(0)
