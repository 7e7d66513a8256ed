"""Options that several commands share."""

from pathlib import Path

import click

log_option = click.option(
    "--log",
    type=click.Path(path_type=Path),
    default="tiphys.db",
    envvar="TIPHYS_LOG",
    show_default=True,
    show_envvar=True,
    help="The log.",
)

output_option = click.option(
    "-o",
    "--output",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="For people, or for programs.",
)
