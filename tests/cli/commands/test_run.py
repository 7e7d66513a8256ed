"""`tiphys run`: arguments, output, questions and exit codes."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.local.workflows import for_each, in_turn, shell, workflow, writing

EXAMPLES = Path(__file__).parents[3] / "examples"
EXPECTED = {
    "approval.yaml": "release | released",
    "fan-out.yaml": "add | The squares add up to 30",
    "hello.yaml": "| Hello, world",
    "retry-and-hook.yaml": "| the download is in",
    "roll-back.yaml": "roll-back | rolling back",
}
PAUSE = {"name": "pause", "suspend": {}}


@pytest.mark.parametrize("example", sorted(path.name for path in EXAMPLES.glob("*.yaml")))
def test_each_example_runs_and_replays_to_the_same_tree(tiphys, example):
    result = tiphys("run", EXAMPLES / example, input="yes\n")
    assert result.returncode == 0
    assert EXPECTED[example] in result.stdout
    assert "Images are not used" in result.stderr
    assert result.stdout.split("\n\n")[-1].splitlines() == tiphys("replay", "@latest").stdout.splitlines()[:-1]


def test_artifacts_go_beside_the_log_unless_a_folder_is_named(tiphys):
    for folder, flags in ((tiphys.log.with_suffix(".artifacts"), ()), (tiphys.folder / "b", ("--artifacts", "b"))):
        assert "count | 3 words" in tiphys("run", EXAMPLES / "with-storage/artifacts.yaml", *flags).stdout
        assert [path.name for path in folder.rglob("*.tgz")] == ["words.tgz"]


def test_parameters_reach_the_workflow(tiphys):
    file = tiphys.file(workflow(shell("echo '{{workflow.parameters.a}}'")))
    assert "test | x=y, z\n" in tiphys("run", file, "-p", "a=first", "-p", "a=x=y, z").stdout


def test_a_parameter_that_nothing_mentions_is_pointed_out(tiphys):
    result = tiphys("run", EXAMPLES / "hello.yaml", "-p", "nam=x", "-p", "name=y")
    assert result.returncode == 0
    assert [line.split(":")[0] for line in result.stderr.splitlines() if line.startswith("-p")] == ["-p nam"]


def test_a_template_is_found_among_the_files_unless_two_differ(tiphys):
    one, other = (workflow(shell(f"echo {word}"), name="shared") | {"kind": "WorkflowTemplate"} for word in "ab")
    caller = tiphys.file(workflow(shell("true")) | {"spec": {"workflowTemplateRef": {"name": "shared"}}})
    assert "test | a\n" in tiphys("run", caller, tiphys.file(one, one)).stdout
    result = tiphys("run", caller, tiphys.file(one, other))
    assert (result.returncode, result.stdout) == (1, "")
    assert "WorkflowTemplate shared is given twice" in result.stderr


def test_a_folder_is_not_a_log(tiphys):
    result = tiphys("run", EXAMPLES / "hello.yaml", "--log", ".")
    assert (result.returncode, result.stderr) == (1, "Error: . is a folder, and a log is a file, such as tiphys.db\n")


def test_one_failure_among_several_workflows_fails_the_command(tiphys):
    good, bad = workflow(shell("true"), name="good"), workflow(shell("exit 3"), name="bad")
    assert tiphys("run", tiphys.file(good, bad), tiphys.file(good)).returncode == 1
    assert [(run["name"], run["phase"]) for run in tiphys.json("list")] == [
        ("good", "Succeeded"),
        ("bad", "Failed"),
        ("good", "Succeeded"),
    ]


def test_an_invalid_workflow_fails_with_the_field_named(tiphys):
    result = tiphys("run", tiphys.file(workflow(shell("true"), parallelism="many")))
    assert result.returncode == 1
    assert "invalid spec" in result.stdout
    assert "parallelism" in result.stdout


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "cannot read bad.yaml: No such file or directory"),
        (b"", "bad.yaml holds no Workflow"),
        (b"a: [", "invalid YAML"),
        (b"\x80\x81", "not UTF-8"),
        (b'{"kind": "Secret", "metadata": {"name": "\\u001b[2J"}}', r"Secret \x1b[2J is not a Workflow"),
    ],
)
def test_a_bad_file_gives_one_line_and_nothing_runs(tiphys, content, complaint):
    if content is not None:
        (tiphys.folder / "bad.yaml").write_bytes(content)
    result = tiphys("run", EXAMPLES / "hello.yaml", "bad.yaml")
    [line] = result.stderr.splitlines()
    assert (result.returncode, complaint in line, tiphys.log.exists()) == (1, True, False)


def test_a_parameter_needs_a_name_and_a_value(tiphys):
    result = tiphys("run", EXAMPLES / "hello.yaml", "-p", "name")
    assert (result.returncode, "'name' is not NAME=VALUE" in result.stderr) == (2, True)


def test_a_file_that_is_no_log_is_left_alone(tiphys):
    tiphys.log.write_text("notes " * 50)
    result = tiphys("run", EXAMPLES / "hello.yaml")
    assert (result.returncode, len(result.stderr.splitlines()), tiphys.log.read_text()) == (1, 1, "notes " * 50)


def test_steps_output_stays_text(tiphys):
    result = tiphys("run", tiphys.file(workflow(shell(r"printf '\033[2J[red]a\rb\r\n'"))))
    assert result.stdout.startswith("test | \\x1b[2J[red]a\\rb\n")


def test_the_workflow_outlives_its_reader(tiphys):
    reading, writing = os.pipe()
    os.close(reading)
    assert (
        tiphys("run", tiphys.file(in_turn(shell("seq 9999", "a"), shell("seq 9", "b"))), stdout=writing).returncode == 0
    )
    os.close(writing)


def test_two_runs_share_a_log_and_an_output_path(tiphys):
    (path := tiphys.folder / "out").write_text("mine")
    template = shell(f"echo {{{{inputs.parameters.n}}}} >> {path}; sleep 0.05", outputs=writing(path))
    items = {name: [f"{name}{number}" for number in range(6)] for name in "ab"}
    runs = [tiphys.start("run", tiphys.file(for_each(items[name], template, name=name))) for name in items]
    assert [run.wait(60) for run in runs] == [0, 0]
    for name, expected in items.items():
        pods = [node for node in tiphys.json("replay", name)["nodes"].values() if node["type"] == "Pod"]
        assert [pod["outputs"]["parameters"][0]["value"] for pod in pods] == expected
    assert path.read_text() == "mine"


def test_enter_resumes_the_workflow_and_then_a_node(tiphys):
    file = tiphys.file(in_turn(PAUSE, shell("echo after"), suspend=True))
    result = tiphys("run", file, input="\n\n")
    assert (result.returncode, result.stderr.count("Press Enter")) == (0, 2)


@pytest.mark.parametrize(("typed", "phase"), [("\n", "Skipped"), ("maybe\nyes", "Succeeded")])
def test_a_supplied_output_takes_its_default_or_one_of_its_choices(tiphys, typed, phase):
    assert f"release {phase}" in tiphys("run", EXAMPLES / "approval.yaml", input=typed).stdout


@pytest.mark.parametrize("document", [in_turn(PAUSE), workflow(shell("true"), suspend=True)])
def test_with_no_input_an_indefinite_suspension_fails(tiphys, document):
    result = tiphys("run", tiphys.file(document), stdin=subprocess.DEVNULL)
    assert result.returncode == 1
    assert "nobody can resume it: standard input has ended" in result.stdout + result.stderr


@pytest.mark.parametrize("stdin", [subprocess.DEVNULL, subprocess.PIPE])
def test_a_timed_suspension_needs_no_answer(tiphys, stdin):
    file = tiphys.file(in_turn({"name": "pause", "suspend": {"duration": "100ms"}}))
    assert tiphys.start("run", file, stdin=stdin).wait(60) == 0
