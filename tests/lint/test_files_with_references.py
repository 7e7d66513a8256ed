"""`tiphys lint` finds the WorkflowTemplates that one file refers to in the others."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.lint.specs import LEAF, NEEDY, calling, steps, workflow
from tiphys.controller.cli.main import main as tiphys


@pytest.fixture
def lint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(files):
        for name, document in files.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(json.dumps(document))
        result = CliRunner().invoke(tiphys, ["lint", "--strict", "-o", "json", *files])
        return result.exit_code, [
            f"{f['severity']} {f['rule']} {f['field']}" for f in json.loads(result.output)["findings"]
        ]

    return run


def workflow_template(*templates, **metadata):
    return {"kind": "WorkflowTemplate", "metadata": {"name": "lib", **metadata}, "spec": {"templates": templates}}


CALLER = {"kind": "Workflow", **workflow(steps(calling("needy"), calling("needy")))}
CALLS = [f"spec.templates[0].steps[{group}][0].templateRef" for group in (0, 1)]


def test_a_template_that_is_not_given_is_only_noted(lint):
    assert lint({"w.json": CALLER}) == (0, [f"note undefined-template {CALLS[0]}"])


def test_a_later_file_is_found(lint):
    assert lint({"w.json": CALLER, "z.json": workflow_template(NEEDY)}) == (
        1,
        [f"error missing-input {at}" for at in CALLS],
    )


def test_of_several_with_one_name_the_nearest_is_used(lint):
    easy = workflow_template(LEAF | {"name": "needy"})
    assert lint({"a/t.json": workflow_template(NEEDY), "b/t.json": easy, "b/w.json": CALLER}) == (0, [])
    assert lint({"a/t.json": workflow_template(NEEDY), "b/t.json": easy, "w.json": CALLER})[1][0].startswith("note")
    elsewhere = {"t.json": workflow_template(NEEDY, namespace="b"), "w.json": CALLER | {"metadata": {"namespace": "a"}}}
    assert lint(elsewhere)[1][0].startswith("note")


def test_a_workflow_is_checked_once_merged_with_its_workflow_template(lint):
    def starting(entrypoint):
        spec = {"workflowTemplateRef": {"name": "lib"}, "entrypoint": entrypoint}
        return {"t.json": workflow_template(LEAF, NEEDY), "w.json": {"kind": "Workflow", "spec": spec}}

    assert lint(starting("leaf")) == (0, [])
    assert lint(starting("needy")) == (1, ["error missing-input spec.workflowTemplateRef"])
