"""Options that several commands share."""

import click

from tiphys.controller.cli.errors import in_one_line
from tiphys.store import open_log
from tiphys.store.address import is_url, parse_address
from tiphys.store.interface import Backend


def _log(context: click.Context, option: click.Parameter, text: str) -> Backend:
    if not is_url(text):
        click.Path().convert(text, option, context)  # It refuses a file that may not be read.
    with in_one_line():
        return open_log(parse_address(text))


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
