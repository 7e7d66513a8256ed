"""The manual names every flag that `--help` does, and no other."""

import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from tiphys.controller.cli.main import COMMANDS, main

REFERENCE = Path(__file__).parents[2] / "docs/reference"
FLAG = re.compile(r"(?<![\w-])(?:--[a-z][-a-z]*|-[a-z]\b)")


def flags_in_help(*command: str) -> set[str]:
    options = CliRunner().invoke(main, [*command, "--help"], catch_exceptions=False).stdout.partition("Options:\n")[2]
    names = re.findall(r"^  (-.*?)(?:  |$)", options, re.MULTILINE)
    return set(FLAG.findall(" ".join(names)))


def table_under(page: str, heading: str) -> list[list[str]]:
    section = (REFERENCE / page).read_text("utf-8").partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return [line.split("|")[1:-1] for line in section.splitlines() if line.startswith("| `")]


def flags_in_manual(command: str) -> set[str]:
    if command == "controller":
        cells = [row[0] for row in table_under("controller.md", "Flags")]
    else:
        cells = [row[1] for row in table_under("cli.md", "Flags of each command") if f"`{command}`" in row[0]]
    return set(FLAG.findall(" ".join(cells)))


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_lists_exactly_the_flags_of(command):
    assert flags_in_manual(command) == flags_in_help(command) - {"-h", "--help"}


def test_the_manual_names_the_flags_that_come_before_a_command():
    assert flags_in_help() <= set(FLAG.findall((REFERENCE / "cli.md").read_text("utf-8")))


@pytest.mark.parametrize("page", ["cli.md", "controller.md"])
def test_the_text_names_no_flag_that_does_not_exist(page):
    text = re.sub(r"`(argo|kubectl) [^`]*`", "", (REFERENCE / page).read_text("utf-8"))
    existing = flags_in_help().union(*map(flags_in_help, COMMANDS))
    assert set(FLAG.findall(text)) - existing == set()
