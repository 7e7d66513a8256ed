"""What a step can see of Argo's executor: its umask, long arguments, debug pauses, progress and /var/run/argo."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.executor.pod import TIMEOUT_SECONDS
from tests.executor.test_container_sync import FOR_EVER
from tests.executor.test_report import await_sigterm_held
from tiphys.controller.executor import protocol
from tiphys.controller.kube.pod_spec import long_arguments
from tiphys.controller.model.pods import MAX_ARGUMENT_BYTES


def test_the_command_has_umask_0_and_its_whole_path_as_its_name(pod):
    assert pod.run_main("sh", "-c", "umask; echo $0", umask=0o077).stdout.decode().split() == [
        "0000",
        shutil.which("sh"),
    ]


def test_offloaded_arguments_arrive_exactly_and_one_that_is_too_long_arrives_as_a_file(pod):
    odd = ["", '"\\', "\n\t\b\f\r\x01\x1f", "é\U0001f9ed", "$(HOME) $$ %24", "x" * (MAX_ARGUMENT_BYTES - 1)]
    long = "é" * (MAX_ARGUMENT_BYTES // 2)
    [(_, content)] = long_arguments.offload([{"name": "main", "args": [*odd, long]}]).values()
    pod.wrapping = protocol.Wrapping(arguments_file=f"{protocol.SHARED_DIR}/args")
    pod.install(files={pod.wrapping.arguments_file: content})
    file = Path("/tmp/argo_arg_7.txt")
    try:
        assert pod.run_main("printf", "%s|").stdout.decode().split("|") == [*odd, f"@{file}", ""]
        assert file.read_text() == long
    finally:
        file.unlink(missing_ok=True)


def pausing(when):
    return os.environ | {f"ARGO_DEBUG_PAUSE_{when}": "true"}


def test_a_pause_before_the_command_ends_with_its_marker(pod):
    main = pod.start_main("test", "-e", pod.own / "before", env=pausing("BEFORE"))
    with pytest.raises(subprocess.TimeoutExpired):
        main.wait(0.5)
    (pod.own / "before").touch()
    assert main.wait(TIMEOUT_SECONDS) == 0


def test_outputs_are_collected_only_once_a_pause_after_the_command_has_ended(pod):
    main = pod.start_main("sh", "-c", "echo ran; exit 3", paths=["out"], env=pausing("AFTER"))
    main.stdout.readline()
    with pytest.raises(subprocess.TimeoutExpired):
        main.wait(0.5)
    (pod.folder / "out").write_text("by hand")
    (pod.own / "after").touch()
    assert (main.wait(TIMEOUT_SECONDS), pod.collected().files) == (3, {"out": "by hand"})


def test_a_paused_step_can_be_stopped(pod):
    main = pod.start_main("touch", "ran", env=pausing("BEFORE"))
    await_sigterm_held(main)
    main.terminate()
    assert (main.wait(TIMEOUT_SECONDS), (pod.folder / "ran").exists()) == (64, False)


@pytest.mark.parametrize(
    ("written", "progress"),
    [
        ("1/4\n 3/4 \n\n", "3/4"),
        ("1/4\n5/4\n-1/4\n0/0\n2/4 done\nsoon", "1/4"),
        ("secret", ""),
        ("1/9\n" * 5000, "1/9"),
    ],
    ids=["last", "invalid", "none", "long"],
)
def test_the_last_valid_progress_is_reported_with_the_outputs(pod, written, progress):
    (pod.shared / "progress").write_text(written)
    pod.run_main("echo", "hi", result=True)
    collected = pod.collected()
    assert (collected.progress, collected.stdout) == (progress, "hi\n")


def test_progress_is_printed_while_the_step_runs(pod):
    pod.start_main("sh", "-c", f"echo 2/7 > {pod.shared}/progress; read line")
    wait = pod.start_wait(live_progress=True)
    assert protocol.progress_in(wait.stderr.readline().decode()) == "2/7"


def test_a_step_that_names_argos_folder_finds_its_streams_and_exit_code_there(pod):
    pod.wrapping = protocol.Wrapping(uses_argo_dir=True)
    pod.run_main("sh", "-c", "echo out; echo err >&2; exit 123", result=True)
    stdout, combined, code = ((pod.own / name).read_text() for name in ("stdout", "combined", "exitcode"))
    assert (stdout, sorted(combined.split()), code) == ("out\n", ["err", "out"], "123")


def test_a_number_in_the_signal_file_is_sent_to_the_command(pod):
    pod.wrapping = protocol.Wrapping(uses_argo_dir=True)
    assert pod.run_main("sh", "-c", f"echo 15 > {pod.own}/signal; {FOR_EVER}").returncode == 143


def test_a_member_that_fails_ends_the_others(pod, monkeypatch):
    monkeypatch.setattr(protocol, "PEER_FAILURE_SECONDS", 0)
    pod.become(members={"a": (), "b": (), "c": ()})
    assert pod.start_member("a", "true").wait(TIMEOUT_SECONDS) == 0
    endless = pod.start_member("b", FOR_EVER)
    with pytest.raises(subprocess.TimeoutExpired):
        endless.wait(0.5)
    pod.start_member("c", "exit 3")
    assert endless.wait(TIMEOUT_SECONDS) == 143


def test_dev_null_is_an_empty_parameter(pod):
    pod.run_main("true", paths=["/dev/null"])
    assert pod.collected().files == {"/dev/null": ""}
