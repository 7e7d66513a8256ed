"""Checking files, folders and streams, and placing each finding on its line."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

from tiphys.controller.documents.findings import Finding, Severity, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.wording import nearest, quoted
from tiphys.controller.documents.yaml_files import MAX_BYTES, Document, UnreadableFile, read_documents
from tiphys.controller.lint.analysis.spec_index import UNCALLED, at
from tiphys.controller.lint.analysis.template_refs import WorkflowTemplates, found, template_of
from tiphys.controller.lint.analysis.templates_in_files import SeenFrom, catalogue_of
from tiphys.controller.lint.check import KINDS, check_document, spec_place, told_of
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.names import API_VERSION
from tiphys.controller.model.spec.merge import laid_over

_SUFFIXES = (".yaml", ".yml", ".json")
# These refuse a workflow at admission, though the file is a valid one.
_REFUSALS = {
    LintRule.UNSUPPORTED: "so the controller will refuse the workflow",
    LintRule.MISSING_ARGUMENT: "so the controller will refuse the workflow unless it is given one",
}


@dataclass(frozen=True, slots=True)
class Located:
    file: str
    line: int
    finding: Finding


@dataclass(slots=True)
class Review:
    """Everything is read before anything is checked, since one file may refer to another."""

    settings: Settings = field(default_factory=Settings)
    documents: int = 0
    found: list[Located] = field(default_factory=list)
    _read: list[Document | Located] = field(default_factory=list)

    def check(self) -> None:
        catalogue = catalogue_of(each for each in self._read if isinstance(each, Document))
        for each in self._read:
            about = [each] if isinstance(each, Located) else self._check(each, SeenFrom(each, catalogue))
            self.found += sorted(about, key=lambda located: located.line)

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
        self._read += (each for each in documents if each.body.get("kind") in KINDS or any(_mistaken_kind(each)))

    def _unreadable(self, source: str, line: int, cause: str, fix: str) -> None:
        self._read.append(Located(source, line, Finding(LintRule.UNREADABLE_FILE, (), cause, fix)))

    def _check(self, document: Document, shared: WorkflowTemplates) -> Iterator[Located]:
        kind = document.body.get("kind")
        if kind in KINDS:
            self.documents += 1
            findings = check_document(document.body, kind, self.settings, shared)
            if not any(each.severity is Severity.ERROR for each in findings):
                findings += _once_joined(document.body, kind, self.settings, shared)
            findings = list(_with_each_note_once(map(_as_for_a_file, findings)))
            for line, cause in document.duplicates:
                message = f"{cause}, so 'argo submit' and 'tiphys run' will refuse the file; kubectl keeps the last"
                yield Located(document.source, line, warning(LintRule.DUPLICATE_KEY, (), message, "merge the two"))
        else:
            findings = list(_mistaken_kind(document))
        yield from (Located(document.source, document.line_of(each.where), each) for each in findings)


def _is_worth_reading(path: Path) -> bool:
    if path.name.startswith("."):
        return False
    return not path.is_symlink() if path.is_dir() else path.suffix.lower() in _SUFFIXES and path.is_file()


def _once_joined(body: dict[str, Any], kind: str, settings: Settings, shared: WorkflowTemplates) -> Iterator[Finding]:
    """The errors that admission will find, once it has laid the spec over that of its `workflowTemplateRef`."""
    place = spec_place(kind)
    written, where = at(body, place), (*place, "workflowTemplateRef")
    if not (name := template_of(written)):
        return
    if isinstance(template := found(name, shared), str):
        yield Finding(LintRule.UNDEFINED_TEMPLATE, where, template)
        return
    metadata = body.get("metadata") if len(place) == 1 else at(body, ("spec", "workflowMetadata"))
    joined = {"metadata": metadata, "spec": laid_over(template, written)}
    for finding in check_document(joined, "Workflow" if len(place) > 1 else kind, settings, shared):
        if finding.severity is Severity.ERROR:
            yield told_of(name, joined, finding, where)


def _with_each_note_once(findings: Iterable[Finding]) -> Iterator[Finding]:
    said = set[str]()
    for finding in findings:
        if finding.severity is not Severity.NOTE or finding.message not in said:
            said.add(finding.message)
            yield finding


def _as_for_a_file(finding: Finding) -> Finding:
    if finding.rule == LintRule.UNDEFINED_TEMPLATE:
        message = f"{finding.message.removesuffix(UNCALLED)}, so what uses it is not checked in full"
        return replace(finding, severity=Severity.NOTE, message=message, fix="lint it together with that template")
    if finding.rule in _REFUSALS and finding.severity is Severity.ERROR:
        return replace(finding, severity=Severity.WARNING, message=f"{finding.message}, {_REFUSALS[finding.rule]}")
    return finding


def _mistaken_kind(document: Document) -> Iterator[Finding]:
    """Argo's other kinds share the API version, so only a near miss counts."""
    body = document.body
    if body.get("apiVersion") != API_VERSION or "spec" not in body:
        return
    if not (kind := body.get("kind")):
        yield Finding(LintRule.MISSING_FIELD, ("kind",), "a kind is required", "add kind: Workflow")
    elif fix := nearest(str(kind), KINDS, likeness=0.85):
        yield Finding(LintRule.INVALID_VALUE, ("kind",), f"{quoted(kind)} is not a kind", fix)
