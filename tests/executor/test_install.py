import stat
import subprocess

import pytest

from tiphys.controller.executor import protocol


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_other_users_can_use_what_is_installed_whatever_the_umask(pod):
    pod.install("true", umask=0o077)
    pod.run_main("true", umask=0o077)
    modes = {path.name: mode(path) for path in (pod.shared / "tiphys-exec", pod.own, *pod.own.iterdir(), pod.script)}
    readable = ("command-lock", "outputs-lock", "report", "exitcode")
    assert modes == {"tiphys-exec": 0o755, "main": 0o777, "bell": 0o666, "script": 0o755} | dict.fromkeys(
        readable, 0o644
    )


def test_no_script_is_written_unless_there_is_one(pod):
    assert not pod.script.exists()


@pytest.mark.parametrize(
    "script",
    ["", "echo $(HOME) $$ $$$ $$(HOME) $", "%24 %00 100% %", "a\0b\r\n", "\U0001f9ed" * 100_000, "$" * 200_001],
    ids=["empty", "dollars", "percents", "control", "wide", "long"],
)
def test_a_script_arrives_exactly(pod, script):
    pod.install(script)
    assert pod.script.read_bytes() == script.encode()


def test_a_script_runs_by_its_first_line(pod):
    pod.install("#!/bin/sh\necho $((6 * 7))\n")
    assert pod.run_main(pod.script).stdout == b"42\n"


def test_a_missing_folder_is_named(program, tmp_path):
    done = subprocess.run([program, "install", tmp_path / "no", tmp_path / "log"], capture_output=True, text=True)
    assert done.returncode == 64
    assert f"cannot write {tmp_path}/no/tiphys-exec: no such file or directory" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "usage:"),
        (["dance", "a", "b"], "usage:"),
        (["run", "a", "b", "--file"], "usage:"),
        (["run", "a", "b", "--dance", "1", "--"], "usage:"),
        (["report", "a", "b", "--sure-bytes", "-1"], '"-1" is not a size'),
    ],
)
def test_bad_arguments_are_refused(program, tmp_path, arguments, complaint):
    done = subprocess.run([program, *arguments], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 64
    assert complaint in done.stderr


def test_several_files_are_written(pod):
    pod.install("%", {f"{protocol.SHARED_DIR}/empty": "", f"{protocol.SHARED_DIR}/template": "{}"})
    assert [each.read_text() for each in (pod.shared / "empty", pod.shared / "template", pod.script)] == ["", "{}", "%"]
