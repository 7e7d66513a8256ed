"""Findings: the errors, warnings and notes that a check reports."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from tiphys.controller.documents.lint_rules import LintRule

FieldPath = tuple[str | int, ...]  # Keys and indexes from the top of the document.


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"  # Something could not be checked.


@dataclass(frozen=True, slots=True)
class Finding:
    """One problem: the rule that found it, the field that it is in, and how to fix it."""

    rule: LintRule
    where: FieldPath
    message: str
    fix: str = ""
    severity: Severity = Severity.ERROR

    @property
    def field(self) -> str:
        return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.where).removeprefix(".")

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.where else self.message


# Takes a rule, a field, a message and a fix. `Finding` itself makes an error, and `warning` a warning.
FindingFactory = Callable[[LintRule, FieldPath, str, str], Finding]


def warning(rule: LintRule, where: FieldPath, message: str, fix: str) -> Finding:
    return Finding(rule, where, message, fix, Severity.WARNING)
