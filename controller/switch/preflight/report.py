"""What a preflight has found."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Subject(NamedTuple):
    """The object that a finding is in."""

    kind: str
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {'/'.join(filter(None, self[1:]))}".strip()


class Item(NamedTuple):
    subject: Subject
    field: str
    message: str


@dataclass
class Report:
    """`argo` describes the installation, and is empty if none was found."""

    argo: dict[str, Any] = field(default_factory=dict)
    checked: dict[str, int] = field(default_factory=dict)  # By kind.
    blockers: list[Item] = field(default_factory=list)
    differences: list[Item] = field(default_factory=list)
    invalid: list[Item] = field(default_factory=list)  # Neither controller would run these.
    values: dict[str, Any] = field(default_factory=dict)

    def block(self, subject: Subject, where: str, message: str) -> None:
        self.blockers.append(Item(subject, where, message))

    def differ(self, subject: Subject, where: str, message: str) -> None:
        self.differences.append(Item(subject, where, message))
