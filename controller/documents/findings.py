"""Findings: the errors, warnings and notes that a check reports."""

from collections.abc import Callable
from dataclasses import dataclass, replace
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
    refuses: bool = True  # False for an error that Argo's controller admits. At admission it is then only a warning.
    # The key of a WorkflowTemplate and the name of its template, if that is admitted but must not be called.
    invalid_template: tuple[str, str] | None = None

    @property
    def is_refusal(self) -> bool:
        return self.severity is Severity.ERROR and self.refuses

    def admitted(self) -> "Finding":
        return replace(self, refuses=False)

    @property
    def field(self) -> str:
        return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.where).removeprefix(".")

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.where else self.message


# Takes a rule, a field, a message and a fix. `Finding` itself makes an error, and `warning` a warning.
FindingFactory = Callable[[LintRule, FieldPath, str, str], Finding]


def warning(rule: LintRule, where: FieldPath, message: str, fix: str) -> Finding:
    return Finding(rule, where, message, fix, Severity.WARNING)


def admitted_error(rule: LintRule, where: FieldPath, message: str, fix: str) -> Finding:
    return Finding(rule, where, message, fix, refuses=False)
