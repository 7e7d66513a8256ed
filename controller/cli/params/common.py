"""Options that several commands share."""

from pathlib import Path

import click

from tiphys.store.address import Database, Log, log_at


def _log(context: click.Context, option: click.Parameter, text: str) -> Log:
    if isinstance(log := log_at(text), Database):
        return log
    click.Path().convert(text, option, context)  # It refuses a file that may not be read.
    return Path(text)


log_option = click.option(
    "--log",
    callback=_log,
    metavar="FILE|URL",
    default="tiphys.db",
    envvar="TIPHYS_LOG",
    show_default=True,
    show_envvar=True,
    help="The log: a file, or a postgresql:// URL.",
)

output_option = click.option(
    "-o",
    "--output",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="For people, or for programs.",
)


def _assignments(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    for text in texts:
        if text.find("=") < 1:
            raise click.BadParameter(f"{text!r} is not NAME=VALUE")
    return dict(text.split("=", 1) for text in texts)


parameter_option = click.option(
    "-p",
    "--parameter",
    "parameters",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_assignments,
    help="Set or add a workflow argument.",
)
