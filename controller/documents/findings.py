"""What a check has to say about a workflow."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from tiphys.controller.documents.lint_rules import LintRule

Location = tuple[str | int, ...]  # Keys and indexes from the top of the document.


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"  # Something could not be checked.


@dataclass(frozen=True, slots=True)
class Finding:
    """One problem: the rule that found it, the field that it is in, and how to fix it."""

    rule: LintRule
    where: Location
    message: str
    fix: str = ""
    severity: Severity = Severity.ERROR

    @property
    def field(self) -> str:
        return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.where).removeprefix(".")

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.where else self.message


Report = Callable[[LintRule, Location, str, str], Finding]  # From a rule, a place, a message and a fix.


def warning(rule: LintRule, where: Location, message: str, fix: str) -> Finding:
    return Finding(rule, where, message, fix, Severity.WARNING)
