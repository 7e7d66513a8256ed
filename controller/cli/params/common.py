"""Options that several commands share, such as `--log`, `-o` and `-p`."""

import functools

import click

from tiphys.controller.cli.errors import one_line_errors
from tiphys.controller.model.pods import LAST_LINES
from tiphys.store import open_log
from tiphys.store.address import is_url, parse_address
from tiphys.store.interface import Backend


def opened_log(text: str) -> Backend:
    """For the value of --log. Nothing is read or created yet."""
    if not is_url(text):
        context = click.get_current_context()
        option = next(each for each in context.command.params if each.name == "log")
        click.Path().convert(text, option, context)  # It refuses a file that may not be read.
    with one_line_errors():
        return open_log(parse_address(text))


_log_option = functools.partial(
    click.option,
    "--log",
    metavar="FILE|URL",
    default="tiphys.db",
    envvar="TIPHYS_LOG",
    show_default=True,
    show_envvar=True,
    help="The event log: a path, or a postgresql:// URL.",
)
log_option = _log_option(callback=lambda _context, _option, text: opened_log(text))
unopened_log_option = _log_option()

output_option = click.option(
    "-o",
    "--output",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="The output format.",
)


def _parse_parameters(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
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
    callback=_parse_parameters,
    help="Set or add a workflow argument. May be repeated.",
)

output_lines_option = click.option(
    "--output-lines",
    type=click.IntRange(0, 1000),
    default=LAST_LINES,
    show_default=True,
    help="How many of a failed or stopped container's last lines the event log keeps, up to 4 KiB.",
)

redact_option = click.option(
    "--redact", is_flag=True, help="Leave out values, scripts, manifests, output, and anything that may quote them."
)
