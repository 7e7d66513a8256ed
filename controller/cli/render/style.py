"""How phases, durations and long text look."""

import click

from tiphys.controller.cli.render.terminal import printable
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.times import SECOND

_SYMBOLS_AND_COLOURS: dict[str, tuple[str, str]] = {
    Phase.PENDING: ("◷", "yellow"),
    Phase.RUNNING: ("●", "cyan"),
    Phase.SUCCEEDED: ("✔", "green"),
    Phase.SKIPPED: ("○", "bright_black"),
    Phase.OMITTED: ("○", "bright_black"),
    Phase.FAILED: ("✖", "red"),
    Phase.ERROR: ("⚠", "red"),
}


def coloured(text: str, phase: str) -> str:
    return click.style(text, fg=_SYMBOLS_AND_COLOURS.get(phase, _SYMBOLS_AND_COLOURS[Phase.ERROR])[1])


def phase_symbol(phase: Phase) -> str:
    return coloured(_SYMBOLS_AND_COLOURS[phase][0], phase)


def format_duration(milliseconds: int) -> str:
    minutes, seconds = divmod(max(milliseconds, 0) // SECOND, 60)
    if not minutes:
        return f"{max(milliseconds, 0) / SECOND:.1f}s"
    return f"{minutes}m{seconds:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def truncated(text: str, max_length: int) -> str:
    return printable(text if len(text) <= max_length else f"{text[: max_length - 1]}…")
