"""Writing to the terminal. Names, messages and output come from workflows, so control characters are escaped."""

import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

import click

from tiphys.controller.model.events.codec import to_plain


def printable(text: str) -> str:
    r"""One line in which control characters show as escapes, such as `\n` and `\x1b`."""
    return text if text.isprintable() else "".join(map(_visible, text))


def _visible(character: str) -> str:
    if character.isprintable() or unicodedata.category(character) == "Zs":
        return character
    return character.encode("unicode_escape").decode()


def echo_json(value: object) -> None:
    """ASCII only, since JSON leaves some control characters as they are."""
    click.echo(json.dumps(to_plain(value), indent=2))


def echo_lines(lines: Iterable[str]) -> None:
    click.echo("\n".join(lines))


def echo_stderr(text: str) -> None:
    click.echo(printable(text), err=True)


def align_columns(rows: Sequence[Sequence[str]], widths: list[int] | None = None) -> Iterator[str]:
    """Align cells that are already printable, and may be styled. The last of each row is never padded.

    `widths` carries the alignment over from one call to the next.
    """
    widths = [] if widths is None else widths
    needed = [max(map(_width, column)) for column in zip(*(row[:-1] for row in rows), strict=True)]
    widths[:] = map(max, zip_longest(widths, needed, fillvalue=0))
    for *cells, last in rows:
        padded = (cell + " " * (width - _width(cell)) for cell, width in zip(cells, widths, strict=True))
        yield "  ".join([*padded, last]).rstrip()


def _width(cell: str) -> int:
    text = click.unstyle(cell)
    if text.isascii():
        return len(text)
    from rich.cells import cell_len  # Most listings are ASCII, and need not wait for the import.

    return cell_len(text)
