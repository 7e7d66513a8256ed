"""`tiphys lint`, on files, folders and standard input."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from tiphys.controller.cli.main import main

VALID = """\
apiVersion: argoproj.io/v1alpha1
kind: Workflow
spec:
  entrypoint: main
  templates:
    - name: main
      container: {image: alpine}
"""
MISSPELT = VALID.replace("container", "contaner")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lint(*arguments, given=None):
    return CliRunner().invoke(main, ["lint", *arguments], input=given)


def test_an_error_has_its_place_rule_and_fix():
    result = lint("-", given=f"{VALID}---\nkind: ConfigMap\n---\n{MISSPELT}")
    assert result.exit_code == 1
    assert result.output.splitlines() == [
        "<stdin>:17: error: unknown field 'contaner' [unknown-field]",
        "    at:  spec.templates[0].contaner",
        "    fix: did you mean 'container'?",
        "1 error and 0 warnings in 2 documents",
    ]


def test_a_folder_as_json():
    files = {
        "a.yaml": VALID,
        "deep/b.yml": MISSPELT,
        "deep/broken.yaml": "kind: Workflow\n\tspec:",
        "chart.yaml": "{{- if .Values.x }}: [",
        ".hidden/c.yaml": MISSPELT,
        "notes.txt": MISSPELT,
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    report = json.loads(lint(".", "absent.yaml", "-o", "json").stdout)
    assert (report["documents"], report["errors"], report["warnings"]) == (2, 3, 0)
    assert report["findings"][0] == {
        "file": "deep/b.yml",
        "line": 7,
        "severity": "error",
        "rule": "unknown-field",
        "field": "spec.templates[0].contaner",
        "message": "unknown field 'contaner'",
        "fix": "did you mean 'container'?",
    }
    rest = [(each["file"], each["line"], each["rule"]) for each in report["findings"][1:]]
    assert rest == [("deep/broken.yaml", 2, "unreadable-file"), ("absent.yaml", 1, "unreadable-file")]


@pytest.mark.parametrize(
    ("more", "rule"),
    [
        ("  executorPlugins: [{a: 1}]", "unsupported"),
        ("  arguments: {parameters: [{name: a}]}", "missing-argument"),
        ("  entrypoint: main", "duplicate-key"),
    ],
)
def test_a_valid_file_that_will_be_refused_says_so_and_fails_only_if_strict(more, rule):
    lenient, strict = lint("-", given=VALID + more), lint("--strict", "-", given=VALID + more)
    assert re.match(rf"<stdin>:8: warning: .* will refuse .*\[{rule}\]", lenient.output)
    assert (lenient.exit_code, strict.exit_code) == (0, 1)


@pytest.mark.parametrize(
    ("kind", "said"), [("workflow", "did you mean 'Workflow'?"), ("", "add kind"), ("WorkflowTaskSet", "found no")]
)
def test_nothing_to_check_is_a_failure(kind, said):
    result = lint("-", given=VALID.replace("Workflow", kind))
    assert result.exit_code == 1
    assert said in result.output


def test_an_authors_text_stays_text():
    output = lint("-", given=VALID + '  "\\e]0;title\\a\\n": 1').output
    assert r"\x1b]0;title\x07\n" in output
    assert all(line.isprintable() for line in output.splitlines())
