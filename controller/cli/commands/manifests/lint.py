"""`tiphys lint`: check workflow files without a cluster."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from tiphys.controller.cli.render.passwords import without_passwords
from tiphys.controller.cli.render.terminal import echo_json, echo_lines, printable
from tiphys.controller.documents.findings import Severity
from tiphys.controller.lint.files import FileFinding, FileLinter

_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: "cyan"}


@click.command("lint")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("-o", "--output", type=click.Choice(["text", "json"]), default="text", help="The output format.")
@click.option("--strict", is_flag=True, help="Exit with 1 for warnings too.")
def command(paths: tuple[str, ...], output: str, strict: bool) -> None:
    """Check workflow files for errors and likely mistakes.

    A PATH is a file, a directory, or - for standard input. Exits with 1 if there is an error. References to
    WorkflowTemplates are followed among the files given.
    """
    linter = FileLinter()
    for path in paths:
        if path == "-":
            linter.add_stream(sys.stdin.buffer, "<stdin>")
        else:
            linter.add_path(Path(path))
    linter.check()
    errors, warnings = linter.count(Severity.ERROR), linter.count(Severity.WARNING)
    if output == "json":
        findings = [_as_json(each) for each in linter.findings]
        echo_json({"documents": linter.documents, "errors": errors, "warnings": warnings, "findings": findings})
    elif linter.documents or errors:
        totals = f"{_counted(errors, 'error')} and {_counted(warnings, 'warning')}"
        lines = (without_passwords(line) for each in linter.findings for line in _as_text(each))
        echo_lines([*lines, f"{totals} in {_counted(linter.documents, 'document')}"])
    if not linter.documents and not errors:
        raise click.ClickException("found no Workflow, WorkflowTemplate, ClusterWorkflowTemplate or CronWorkflow")
    if errors or (strict and warnings):
        sys.exit(1)


def _as_text(located: FileFinding) -> Iterator[str]:
    finding = located.finding
    severity = click.style(finding.severity, fg=_COLOURS[finding.severity], bold=True)
    yield f"{printable(located.file)}:{located.line}: {severity}: {printable(finding.message)} [{finding.rule}]"
    if finding.where:
        yield f"    at:  {printable(finding.field)}"
    yield f"    fix: {printable(finding.fix)}"


def _as_json(located: FileFinding) -> dict[str, object]:
    finding = located.finding
    return {
        "file": located.file,
        "line": located.line,
        "severity": finding.severity,
        "rule": finding.rule,
        "field": finding.field,
        "message": without_passwords(finding.message),
        "fix": without_passwords(finding.fix),
    }


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
