"""The retention options: `--keep-for`, `--max-log-size` and `--export-to`."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from tiphys.controller.cli.params.timestamps import duration_seconds
from tiphys.store.retention import GRACE_SECONDS, RetentionPolicy

_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]+)?)([kKMGT])(i?)B?")


def _parse_keep_for(text: str) -> float:
    if (seconds := duration_seconds(text)) is None:
        raise click.BadParameter(f"{text!r} is not a duration, such as 30d or 12h")
    if seconds < GRACE_SECONDS:
        raise click.BadParameter(f"{text!r} is less than the shortest, 1m")
    return seconds


def _parse_size(text: str) -> int:
    """A unit is required, and 0 is refused: either slip would empty the log."""
    if match := _SIZE.fullmatch(text):
        number, prefix, binary = match.groups()
        if size := int(float(number) * (1024 if binary else 1000) ** ("KMGT".index(prefix.upper()) + 1)):
            return size
    raise click.BadParameter(f"{text!r} is not a size above 0 with a unit, such as 500Mi or 8G")


def retention_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command the three options as one `retention: RetentionPolicy`."""

    @click.option(
        "--keep-for", type=_parse_keep_for, metavar="DURATION", help="Remove workflows this long after they finish."
    )
    @click.option(
        "--max-log-size",
        type=_parse_size,
        metavar="SIZE",
        help="Remove the oldest finished workflows while the log is larger than this.",
    )
    @click.option(
        "--export-to",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Export each workflow into this directory before it is removed.",
    )
    @functools.wraps(command)
    def with_policy(keep_for: float | None, max_log_size: int | None, export_to: Path | None, **others: Any) -> None:
        policy = RetentionPolicy(keep_for, max_log_size, export_to)
        if export_to and not policy.removes:
            raise click.UsageError("--export-to needs --keep-for or --max-log-size")
        command(retention=policy, **others)

    return with_policy
