"""Escaping, aligning and formatting text for a terminal."""

import pytest

from tiphys.controller.cli.render.style import format_duration
from tiphys.controller.cli.render.terminal import align_columns, printable

HOSTILE = "\x1b[2J\x9b\u202e[red]x[/]\nnext"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("naïve 日本 \\ [b]\xa0", "naïve 日本 \\ [b]\xa0"),
        ("a\r\n\t\0\x7f\udcff", r"a\r\n\t\x00\x7f\udcff"),
        (HOSTILE, r"\x1b[2J\x9b\u202e[red]x[/]\nnext"),
    ],
)
def test_printable_text_cannot_steer_a_terminal(text, shown):
    assert printable(text) == shown


def test_columns_allow_for_wide_characters():
    assert list(align_columns([("日本", "x"), ("a", "y")])) == ["日本  x", "a     y"]


def test_durations_are_short():
    assert [format_duration(time) for time in (-5, 1240, 61_000, 7_260_000)] == ["0.0s", "1.2s", "1m01s", "2h01m"]
