"""What the commands write is for their user alone, and they repeat no password."""

import json
import logging
import shutil
import stat

import pytest
from click.testing import CliRunner

from tests.cli.invoking import invoke
from tests.simulation.isolation.test_quarantine import in_log
from tests.simulation.scenes import play, spec_of
from tiphys.controller.cli.log_format import JsonLines
from tiphys.controller.cli.main import COMMANDS, main

URLS = [
    "postgresql://u:hunter2@db.example/log",
    "postgres://u:a@b/c hunter2@db.example/log",
    "postgresql://db.example/log?user=u&password=hunter2",
    "postgresql:/u:hunter2@db.example/log",
    "https://u:hunter2@files.example/w.html",
    "host=db.example password=hunter2",
]


def printed(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code
    return result.output


@pytest.mark.parametrize("url", URLS)
def test_no_command_repeats_the_password_of_a_misplaced_url(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [[url], *([command, url] for command in COMMANDS), ["lint", "-o", "json", url], ["lint", f"--log={url}"]]
    lines += [
        ["lint", "--log", url],
        ["list", f"--since={url}"],
        ["report", "w", f"-o{url}"],
        ["prune", "--export-to", url],
    ]
    assert [line for line in lines if "hunter2" in printed(*line)] == []
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("output", ["text", "json"])
def test_a_finding_does_not_repeat_a_password(tmp_path, output):
    spec = {"entrypoint": URLS[0], "templates": [{"name": "main", "suspend": {}}]}
    workflow = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": {"name": "w"}, "spec": spec}
    (file := tmp_path / "w.yaml").write_text(json.dumps(workflow))
    assert (
        "postgresql://u:***@db.example/log" in (said := printed("lint", "-o", output, str(file)))
        and "hunter2" not in said
    )


def test_a_log_line_does_not_repeat_a_password():
    image = "images.example:5000/app@sha256:12 https://images.example:5000/v2/app@sha256:12"
    record = logging.makeLogRecord({"msg": f"cannot reach {URLS[0]}, '{URLS[2]}' or {image}"})
    assert json.loads(JsonLines().format(record))["msg"] == record.msg.replace("hunter2", "***")


def test_files_that_hold_values_are_private_and_a_report_can_be_redacted(tiphys):
    work = {
        "name": "main",
        "memoize": {"key": "k", "cache": {"configMap": {"name": "c"}}},
        "container": {"image": "i", "command": ["echo", "{{workflow.parameters.p}}"]},
        "outputs": {"parameters": [{"name": "o", "value": "{{workflow.parameters.p}}"}]},
    }
    spec = {
        "entrypoint": "main",
        "templates": [work],
        "archiveLogs": True,
        "arguments": {"parameters": [{"name": "p"}]},
    }
    file = tiphys.file(
        {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": {"name": "w"}, "spec": spec}
    )
    (page := tiphys.folder / "w.html").touch(0o644)
    for arguments in (["run", file, "-p", f"p={URLS[0]}"], ["report", "w", "-o", page], ["backup", "copy.db"]):
        assert tiphys(*arguments, umask=0o022).returncode == 0
    made = [tiphys.log, page, tiphys.folder / "copy.db", tiphys.folder / "log.artifacts"]
    assert [stat.S_IMODE(each.stat().st_mode) for each in made] == [0o600, 0o600, 0o600, 0o700]
    whole, redacted = tiphys.json("report", "w"), tiphys.json("report", "w", "--redact")
    assert "hunter2" in repr(whole) and "hunter2" not in repr(redacted)
    assert [node["name"] for node in redacted["nodes"]] == ["w"]


def test_only_a_whole_export_shows_a_workflows_private_key(tmp_path):
    async def script(scene):
        scene.lets_pods_end = False
        scene.submit("w", spec_of(podMetadata={"annotations": {"padding": "x" * 5000}}))
        await scene.running_pod()
        scene.people.terminate()
        await scene.ended("w")
        await scene.until(lambda: not scene.leader.process.workers.running)
        scene.lets_pods_end = True
        scene.people.retry()
        await scene.until(lambda: scene.status("w").get("phase") == "Succeeded")
        [(key,)] = in_log(scene, "SELECT json_extract(body, '$.signing.key') FROM events WHERE seq = 1")
        shown.update(key=key, log=shutil.copytree(scene.hosts[0].log.parent, tmp_path / "copy") / "first.db")

    shown = {}
    play(script)
    lines = [[command, "w", *output] for command in ("events", "explain", "replay") for output in ([], ["-o", "json"])]
    lines += [["report", "w", "-o", "json"], ["export", "w", "--redact"], ["export", "w"]]
    results = [(line, invoke(shown["log"], *line)) for line in lines]
    assert [line for line, result in results if result.exit_code or shown["key"] in result.output] == [["export", "w"]]
