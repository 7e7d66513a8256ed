"""Linting files, folders and streams for `tiphys lint`, and giving each finding its file and line."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any, BinaryIO

from tiphys.controller.documents.findings import Finding, Severity, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.messages import did_you_mean, quoted
from tiphys.controller.documents.yaml_files import MAX_BYTES, Document, UnreadableFile, read_documents
from tiphys.controller.lint.analysis.spec_index import UNCALLED_SUFFIX, value_at
from tiphys.controller.lint.analysis.template_refs import WorkflowTemplateName, workflow_template_ref_of
from tiphys.controller.lint.check import KINDS, at_reference, check_document, spec_path
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.names import API_VERSION
from tiphys.controller.model.spec.merge import resolved_spec

_SUFFIXES = (".yaml", ".yml", ".json")
# These refuse a workflow at admission, though the file is a valid one.
_REFUSALS = {
    LintRule.UNSUPPORTED: "so the controller will refuse the workflow",
    LintRule.MISSING_ARGUMENT: "so the controller will refuse the workflow unless it is given one",
}


@dataclass(frozen=True, slots=True)
class FileFinding:
    """A finding, with the file and line that it is about."""

    file: str
    line: int
    finding: Finding


@dataclass(slots=True)
class FileLinter:
    """One run of `tiphys lint`. Add every input before calling `check`, since one file may refer to another."""

    settings: Settings = field(default_factory=Settings)
    documents: int = 0  # How many were checked.
    findings: list[FileFinding] = field(default_factory=list)
    _inputs: list[Document | FileFinding] = field(default_factory=list)

    def check(self) -> None:
        by_name = _workflow_templates_by_name(each for each in self._inputs if isinstance(each, Document))
        for each in self._inputs:
            if isinstance(each, FileFinding):
                self.findings.append(each)
            else:
                findings = self._check(each, _VisibleWorkflowTemplates(each, by_name))
                self.findings += sorted(findings, key=lambda finding: finding.line)

    def count(self, severity: Severity) -> int:
        return sum(each.finding.severity is severity for each in self.findings)

    def add_path(self, path: Path, *, named: bool = True) -> None:
        """`named` is false for a file that the user did not name, but that is in a folder which they did."""
        try:
            if path.is_dir():
                for member in sorted(filter(_should_read, path.iterdir())):
                    self.add_path(member, named=False)
            else:
                with path.open("rb") as stream:
                    self.add_stream(stream, str(path), named=named)
        except OSError as error:
            self._add_unreadable(str(path), 1, error.strerror or str(error), "check the path and its permissions")

    def add_stream(self, stream: BinaryIO, source: str, *, named: bool = True) -> None:
        data = stream.read(MAX_BYTES + 1)
        try:
            documents = read_documents(data, source, strict=False)
        except UnreadableFile as error:
            if named or b"Workflow" in data.replace(b"\0", b""):  # A folder may hold other tools' templates.
                self._add_unreadable(source, error.line, error.cause, "correct it, then lint again")
            return
        self._inputs += (
            each for each in documents if each.body.get("kind") in KINDS or any(_check_misspelt_kind(each))
        )

    def _add_unreadable(self, source: str, line: int, cause: str, fix: str) -> None:
        self._inputs.append(FileFinding(source, line, Finding(LintRule.UNREADABLE_FILE, (), cause, fix)))

    def _check(self, document: Document, workflow_templates: "_VisibleWorkflowTemplates") -> Iterator[FileFinding]:
        kind = document.body.get("kind")
        if kind in KINDS:
            self.documents += 1
            findings = check_document(document.body, kind, self.settings, workflow_templates)
            if not any(each.severity is Severity.ERROR for each in findings):
                findings += _check_merged_spec(document.body, kind, self.settings, workflow_templates)
            findings = list(_without_repeated_notes(map(_with_file_severity, findings)))
            for line, cause in document.duplicates:
                message = f"{cause}, so 'argo submit' and 'tiphys run' will refuse the file; kubectl keeps the last"
                yield FileFinding(document.source, line, warning(LintRule.DUPLICATE_KEY, (), message, "merge the two"))
        else:
            findings = list(_check_misspelt_kind(document))
        yield from (FileFinding(document.source, document.line_of(each.where), each) for each in findings)


class _VisibleWorkflowTemplates(Mapping[WorkflowTemplateName, dict[str, Any] | str]):
    """The WorkflowTemplates among the files given, as one document sees them.

    Of several with one name, those in its own file win, then those in its folder. Any name can be looked up:
    for one that is missing or ambiguous, the value is the reason.
    """

    def __init__(self, referrer: Document, by_name: dict[WorkflowTemplateName, list[Document]]) -> None:
        self._referrer = referrer
        self._by_name = by_name

    def __getitem__(self, name: WorkflowTemplateName) -> dict[str, Any] | str:
        visible = [each for each in self._by_name.get(name, ()) if name.is_cluster or self._shares_namespace(each)]
        if not visible:
            return f"{name} is not among the files given"
        closest = max(map(self._closeness, visible))
        first, *others = (each.body["spec"] for each in visible if self._closeness(each) == closest)
        return first if all(other == first for other in others) else f"the files given disagree about {name}"

    def __iter__(self) -> Iterator[WorkflowTemplateName]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def _shares_namespace(self, document: Document) -> bool:
        ours = value_at(self._referrer.body, ("metadata", "namespace"))
        theirs = value_at(document.body, ("metadata", "namespace"))
        return not ours or not theirs or bool(ours == theirs)

    def _closeness(self, document: Document) -> tuple[bool, bool]:
        ours = PurePath(self._referrer.source)
        theirs = PurePath(document.source)
        return ours == theirs, ours.parent == theirs.parent


def _workflow_templates_by_name(documents: Iterable[Document]) -> dict[WorkflowTemplateName, list[Document]]:
    by_name: dict[WorkflowTemplateName, list[Document]] = {}
    for document in documents:
        match document.body:
            case {
                "kind": "WorkflowTemplate" | "ClusterWorkflowTemplate" as kind,
                "metadata": {"name": str(name)},
                "spec": dict(),
            }:
                by_name.setdefault(WorkflowTemplateName(kind, name), []).append(document)
    return by_name


def _should_read(path: Path) -> bool:
    if path.name.startswith("."):
        return False
    if path.is_dir():
        return not path.is_symlink()
    return path.suffix.lower() in _SUFFIXES and path.is_file()


def _check_merged_spec(
    body: dict[str, Any], kind: str, settings: Settings, workflow_templates: _VisibleWorkflowTemplates
) -> Iterator[Finding]:
    """The errors that admission will find, once it has merged the spec with that of its `workflowTemplateRef`."""
    spec_where = spec_path(kind)
    written = value_at(body, spec_where)
    where = (*spec_where, "workflowTemplateRef")
    if not (name := workflow_template_ref_of(written)):
        return
    if isinstance(template := workflow_templates[name], str):
        yield Finding(LintRule.UNDEFINED_TEMPLATE, where, template)
        return
    metadata = body.get("metadata") if len(spec_where) == 1 else value_at(body, ("spec", "workflowMetadata"))
    merged = {"metadata": metadata, "spec": resolved_spec(template, written)}
    for finding in check_document(merged, "Workflow" if len(spec_where) > 1 else kind, settings, workflow_templates):
        if finding.severity is Severity.ERROR:
            yield at_reference(name, merged, finding, where)


def _without_repeated_notes(findings: Iterable[Finding]) -> Iterator[Finding]:
    seen = set[str]()
    for finding in findings:
        if finding.severity is not Severity.NOTE or finding.message not in seen:
            seen.add(finding.message)
            yield finding


def _with_file_severity(finding: Finding) -> Finding:
    """Lowers the severity of what admission refuses but is no mistake in the file itself."""
    if finding.rule == LintRule.UNDEFINED_TEMPLATE:
        message = f"{finding.message.removesuffix(UNCALLED_SUFFIX)}, so what uses it is not checked in full"
        return replace(finding, severity=Severity.NOTE, message=message, fix="lint it together with that template")
    if finding.rule in _REFUSALS and finding.severity is Severity.ERROR:
        return replace(finding, severity=Severity.WARNING, message=f"{finding.message}, {_REFUSALS[finding.rule]}")
    return finding


def _check_misspelt_kind(document: Document) -> Iterator[Finding]:
    """Argo's other kinds share the API version, so only a near miss counts."""
    body = document.body
    if body.get("apiVersion") != API_VERSION or "spec" not in body:
        return
    if not (kind := body.get("kind")):
        yield Finding(LintRule.MISSING_FIELD, ("kind",), "a kind is required", "add kind: Workflow")
    elif fix := did_you_mean(str(kind), KINDS, min_similarity=0.85):
        yield Finding(LintRule.INVALID_VALUE, ("kind",), f"{quoted(kind)} is not a kind", fix)
