"""Artifacts, and the templates that only fetch, in a local run."""

import json

import pytest

from tests.executor.artifacts.servers import serving
from tests.local.workflows import for_each, shell, workflow, writing


def raw(path, data: str, **fields) -> dict:
    return {"artifacts": [{"name": "in", "path": str(path), "raw": {"data": data}, **fields}]}


async def test_parallel_steps_each_get_their_own_and_a_users_folder_is_unharmed(run, tmp_path):
    (path := tmp_path / "data").mkdir()
    (path / "mine").write_text("mine")
    n, at_path = {"parameters": [{"name": "n"}]}, {"artifacts": [{"name": "data", "path": str(path)}]}
    write = shell(f"mkdir {path}; echo {{{{inputs.parameters.n}}}} > {path}/n", "write", inputs=n, outputs=at_path)
    read = shell(f"echo {{{{inputs.parameters.n}}}} $(cat {path}/*)", "read", inputs=n | at_path)
    passed = {"parameters": [{"name": "n", "value": "{{inputs.parameters.n}}"}]}
    written = {"artifacts": [{"name": "data", "from": "{{steps.write.outputs.artifacts.data}}"}]}
    steps = [
        [{"name": "write", "template": "write", "arguments": passed}],
        [{"name": "read", "template": "read", "arguments": passed | written}],
    ]
    document = for_each(["a", "b"], {"name": "pair", "steps": steps})
    document["spec"]["templates"] += [write, read]
    outcome = await run(document)
    assert (sorted(outcome.lines), outcome.stored) == (["a a", "b b"], ["data.tgz"] * 2)
    assert list(tmp_path.rglob("*")) == [path, path / "mine"]


async def test_a_path_inside_anothers_folder_waits_for_it(run, tmp_path):
    path = tmp_path / "data"
    outer = shell(
        f"mkdir {path}; sleep 0.1; ls {path}", "outer", outputs={"artifacts": [{"name": "a", "path": str(path)}]}
    )
    inner = shell(f"sleep 0.05; mkdir -p {path}; echo 1 > {path}/n; sleep 0.1", "inner", outputs=writing(path / "n"))
    steps = [[{"name": name, "template": name} for name in ("outer", "inner")]]
    outcome = await run(workflow({"name": "main", "steps": steps}, outer, inner))
    assert (outcome.state.phase, outcome.lines) == ("Succeeded", [])


async def test_the_folder_that_the_run_is_in_is_never_moved(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = await run(workflow(shell("echo started", inputs=raw(tmp_path, ""))))
    assert (outcome.state.phase, outcome.lines) == ("Error", [])
    assert "is not for moving aside" in outcome.state.message


async def test_a_failed_step_leaves_its_log_and_artifacts_until_they_are_collected(run):
    saved = [
        {"name": "kept", "path": "a"},
        {"name": "collected", "path": "a", "artifactGC": {"strategy": "OnWorkflowCompletion"}},
        {"name": "absent", "path": "b", "optional": True},
    ]
    inputs = raw("a", "#!/bin/sh\necho said", mode=0o755)
    inputs["artifacts"].append({"name": "none", "path": "b", "s3": {"key": "none"}, "optional": True})
    outcome = await run(workflow(shell("./a; exit 1", inputs=inputs, outputs={"artifacts": saved}), archiveLogs=True))
    assert (outcome.verdict, outcome.stored) == (("Failed", "main: Error (exit code 1)"), ["kept.tgz", "main.log"])
    assert next(outcome.folder.rglob("main.log")).read_text() == "said\n"


@pytest.mark.parametrize(
    ("side", "message"),
    [
        ("inputs", "init: Error (exit code 64): artifact a failed to load: folder: no key found of name none"),
        ("outputs", "wait: Error (exit code 64): artifact a: file: no such file or directory"),
    ],
)
async def test_a_missing_artifact_is_an_error(run, side, message):
    artifacts = {"artifacts": [{"name": "a", "path": "file", "s3": {"key": "none"}}]}
    assert (await run(workflow(shell("true", **{side: artifacts})))).verdict == ("Error", message)


async def test_http_and_data_templates(run):
    saved = {"name": "a", "path": "d", "s3": {"key": "listed"}, "archive": {"none": {}}}
    source = {"artifactPaths": {"name": "a", "s3": {"key": "listed"}}}
    names = ("write", "list", "post")
    with serving(lambda request: (201, {}, request.body)) as server:
        post = {"url": server.url, "method": "POST", "body": "{{inputs.parameters.keys}}"}
        steps = [[{"name": name, "template": name}] for name in names]
        steps[2][0]["arguments"] = {"parameters": [{"name": "keys", "value": "{{steps.list.outputs.result}}"}]}
        outcome = await run(
            workflow(
                {"name": "main", "steps": steps},
                shell("mkdir d; touch d/a.txt d/b.log", "write", outputs={"artifacts": [saved]}),
                {"name": "list", "data": {"source": source, "transformation": [{"expression": "data[:1]"}]}},
                {
                    "name": "post",
                    "inputs": {"parameters": [{"name": "keys"}]},
                    "http": post | {"successCondition": "response.statusCode == 201"},
                },
            )
        )
    assert outcome.verdict == ("Succeeded", "")
    assert json.loads(outcome.state.nodes["test[2].post"].outputs.result) == ["listed/a.txt"]


async def test_the_working_folder_is_an_output(run):
    write = shell("echo made > file", "write", outputs={"artifacts": [{"name": "all", "path": "."}]})
    read = shell("cat in/file", "read", inputs={"artifacts": [{"name": "all", "path": "in"}]})
    written = {"artifacts": [{"name": "all", "from": "{{steps.write.outputs.artifacts.all}}"}]}
    steps = [[{"name": "write", "template": "write"}], [{"name": "read", "template": "read", "arguments": written}]]
    assert (await run(workflow({"name": "main", "steps": steps}, write, read))).lines == ["made"]
