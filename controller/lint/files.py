"""Checking files, folders and streams, and placing each finding on its line."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

from controller.lint.calls import MISSING_ARGUMENT
from controller.lint.checking import KINDS, check_document
from controller.lint.documents import MAX_BYTES, Document, UnreadableFile, read_documents
from controller.lint.findings import Finding, Severity, warning
from controller.lint.shapes import UNSUPPORTED
from controller.lint.wording import nearest, quoted
from controller.model.events import Settings
from controller.model.names import API_VERSION

_SUFFIXES = (".yaml", ".yml", ".json")
# These refuse a workflow at admission, though the file is a valid one.
_REFUSALS = {
    UNSUPPORTED: "so the controller will refuse the workflow",
    MISSING_ARGUMENT: "so the controller will refuse the workflow unless it is given one",
}


@dataclass(frozen=True, slots=True)
class Located:
    file: str
    line: int
    finding: Finding


@dataclass(slots=True)
class Review:
    """What has been checked so far, and what was found."""

    settings: Settings = field(default_factory=Settings)
    documents: int = 0
    found: list[Located] = field(default_factory=list)

    def count(self, severity: Severity) -> int:
        return sum(each.finding.severity is severity for each in self.found)

    def add_path(self, path: Path, *, named: bool = True) -> None:
        """`named` is false for what was only come across in a folder."""
        try:
            if path.is_dir():
                for member in sorted(filter(_is_worth_reading, path.iterdir())):
                    self.add_path(member, named=False)
            else:
                with path.open("rb") as stream:
                    self.add_stream(stream, str(path), named=named)
        except OSError as error:
            self._unreadable(str(path), 1, error.strerror or str(error), "check the path and its permissions")

    def add_stream(self, stream: BinaryIO, source: str, *, named: bool = True) -> None:
        data = stream.read(MAX_BYTES + 1)
        try:
            documents = read_documents(data, source, strict=False)
        except UnreadableFile as error:
            if named or b"Workflow" in data.replace(b"\0", b""):  # A folder may hold other tools' templates.
                self._unreadable(source, error.line, error.cause, "correct it, then lint again")
            return
        for document in documents:
            self.found += sorted(self._check(document), key=lambda each: each.line)

    def _unreadable(self, source: str, line: int, cause: str, fix: str) -> None:
        self.found.append(Located(source, line, Finding("unreadable-file", (), cause, fix)))

    def _check(self, document: Document) -> Iterator[Located]:
        kind = document.body.get("kind")
        if kind in KINDS:
            self.documents += 1
            findings = list(map(_as_for_a_file, check_document(document.body, kind, self.settings)))
            for line, cause in document.duplicates:
                message = f"{cause}, so 'argo submit' and 'tiphys run' will refuse the file; kubectl keeps the last"
                yield Located(document.source, line, warning("duplicate-key", (), message, "merge the two"))
        else:
            findings = list(_mistaken_kind(document))
        yield from (Located(document.source, document.line_of(each.where), each) for each in findings)


def _is_worth_reading(path: Path) -> bool:
    if path.name.startswith("."):
        return False
    return not path.is_symlink() if path.is_dir() else path.suffix.lower() in _SUFFIXES and path.is_file()


def _as_for_a_file(finding: Finding) -> Finding:
    if finding.rule in _REFUSALS and finding.severity is Severity.ERROR:
        return replace(finding, severity=Severity.WARNING, message=f"{finding.message}, {_REFUSALS[finding.rule]}")
    return finding


def _mistaken_kind(document: Document) -> Iterator[Finding]:
    """Argo's other kinds share the API version, so only a near miss counts."""
    body = document.body
    if body.get("apiVersion") != API_VERSION or "spec" not in body:
        return
    if not (kind := body.get("kind")):
        yield Finding("missing-field", ("kind",), "a kind is required", "add kind: Workflow")
    elif fix := nearest(str(kind), KINDS, likeness=0.85):
        yield Finding("invalid-value", ("kind",), f"{quoted(kind)} is not a kind", fix)
