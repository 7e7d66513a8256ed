import os
import random
import signal
import time
from pathlib import Path

import pytest

from tests.executor.pod import TIMEOUT_SECONDS
from tiphys.controller.executor.protocol import parse_report
from tiphys.controller.executor.report import MAX_TOTAL_OUTPUT_BYTES
from tiphys.controller.model.pods import MAX_OUTPUT_BYTES, CollectedOutputs


def await_sigterm_held(process):
    """Before that moment the signal would kill a process that, unlike a container's, is not process 1."""
    status = Path(f"/proc/{process.pid}/status")
    while not int(status.read_text().split("SigBlk:")[1].split()[0], 16) & 1 << signal.SIGTERM - 1:
        assert process.poll() is None
        time.sleep(0.005)


@pytest.mark.parametrize("code", [0, 3])
def test_files_are_collected_whatever_the_exit_code(pod, code):
    wait = pod.start_wait()
    pod.run_main("sh", "-c", f"echo one >a; : >b; ln -s a c; echo said; exit {code}", result=True, paths="abca")
    assert pod.collected(wait) == CollectedOutputs("said\n", {"a": "one\n", "b": "", "c": "one\n"})


@pytest.mark.parametrize("path", ["$(HOME)", "$$", "%24", "a b\nc", "--", "\u00e9"])
def test_a_path_arrives_exactly(pod, path):
    (pod.folder / path).write_text("found")
    pod.run_main("true", paths=[path])
    assert pod.collected().files == {path: "found"}


@pytest.mark.parametrize("size", [0, 1, 2, 3, 256])
def test_any_bytes_can_be_reported(pod, size):
    content = bytes(range(255, 255 - size, -1))
    (pod.folder / "out").write_bytes(content)
    pod.run_main("true", paths=["out"])
    assert pod.collected().files == {"out": content.decode(errors="replace")}


def test_each_unreadable_path_has_its_reason(pod):
    os.mkfifo(pod.folder / "fifo")
    (pod.folder / "folder").mkdir()
    (pod.folder / "big").write_bytes(bytes(MAX_OUTPUT_BYTES + 1))
    reasons = {
        "absent": "no such file or directory",
        "folder": "is a directory",
        "fifo": "not a regular file",
        "/dev/zero": "not a regular file",
        "big": f"larger than {MAX_OUTPUT_BYTES} bytes",
        "big\0ger": "invalid argument",
    }
    assert pod.run_main("true", paths=reasons).returncode == 0
    assert pod.collected() == CollectedOutputs(unreadable=reasons)


def test_the_largest_report_stays_well_under_the_size_at_which_logs_rotate(pod):
    contents = {name: random.Random(name).randbytes(MAX_OUTPUT_BYTES) for name in "abcde"}
    for name in "abcde":
        (pod.folder / name).write_bytes(contents[name])
    pod.run_main("seq", "100000", result=True, paths="abcde")
    collected, (_, log) = pod.collected(), pod.report()
    assert len(log) < 6 << 20
    assert collected.files == {name: contents[name].decode(errors="replace") for name in "abcd"}
    reason = f"the step's output files are together larger than {MAX_TOTAL_OUTPUT_BYTES} bytes"
    assert collected.unreadable == {"e": reason}


def test_a_report_that_may_be_cut_comes_after_a_receipt_for_a_copy(pod):
    pod.run_main("seq", "100", result=True)
    whole, _ = pod.report()
    assert pod.report(pod.start_wait(len(whole))) == (whole, "")
    message, _ = pod.report(pod.start_wait(len(whole) - 1))
    assert message.partition("\n")[2] == whole
    assert parse_report(message) == parse_report(whole) == pod.collected(pod.start_wait(len(whole) - 1))


def test_a_link_in_place_of_the_report_shows_nothing_of_its_target(pod):
    pod.run_main("true")
    (pod.folder / "token").write_text("private")
    (pod.own / "report").unlink()
    (pod.own / "report").symlink_to(pod.folder / "token")
    assert pod.collected() == CollectedOutputs()


@pytest.mark.parametrize("noise", ["warning\n", "\n", "end 5\n", "saved data\n", "status okay\n", "file not found\n"])
def test_unrelated_lines_anywhere_do_no_harm(pod, noise):
    pod.run_main("sh", "-c", "echo one >a; echo said", result=True, paths="ab")
    whole = pod.report()[0]
    noisy = f"{noise}unfinished " + whole.replace("\n", f"\n{noise}")
    assert parse_report(noisy) == parse_report(noisy.replace("\n", "\r\n")) == parse_report(whole) is not None


def test_the_outputs_of_a_stopped_step_survive(pod):
    wait = pod.start_wait()
    script = "trap 'echo late >out; exit 9' TERM; echo ready; while :; do sleep 0.02; done"
    main = pod.start_main("sh", "-c", script, paths=["out"])
    main.stdout.readline()
    await_sigterm_held(wait)
    wait.terminate()
    main.terminate()
    assert main.wait(TIMEOUT_SECONDS) == 9
    assert pod.collected(wait) == CollectedOutputs(files={"out": "late\n"})


def test_a_stop_ends_the_wait_if_main_never_started(pod):
    wait = pod.start_wait()
    await_sigterm_held(wait)
    wait.terminate()
    assert pod.collected(wait) == CollectedOutputs()


def test_a_killed_wrapper_is_noticed_though_its_command_lives_on(pod):
    wait = pod.start_wait()
    main = pod.start_main("sh", "-c", "echo ready; read line", result=True, paths=["out"])
    main.stdout.readline()
    main.kill()
    assert pod.collected(wait) == CollectedOutputs(
        unreadable={"out": "the container ended before its outputs were saved"}
    )


def test_what_a_killed_step_wrote_to_a_volume_is_read_but_not_through_a_link(pod):
    paths = ["v/out", "v/link", "linked/out", "v/../v/out", "v/absent"]
    wait = pod.start_wait(in_volumes=paths)
    script = "mkdir v; echo 42 > v/out; ln -s out v/link; ln -s v linked; echo ready; read line"
    main = pod.start_main("sh", "-c", script, paths=paths)
    main.stdout.readline()
    main.kill()
    collected = pod.collected(wait)
    assert collected.files == {"v/out": "42\n"}
    assert collected.unreadable["v/link"] == "not a regular file"


def test_a_step_that_ends_by_itself_is_not_read_again_from_its_volume(pod):
    pod.run_main("true", paths=["out"])
    (pod.folder / "out").write_text("by a later writer")
    assert pod.collected(pod.start_wait(in_volumes=["out"])).files == {}


def test_a_command_that_removes_the_shared_folder_keeps_its_exit_code(pod):
    wait = pod.start_wait()
    main = pod.start_main("sh", "-c", "echo ready; read line; rm -r shared", result=True)
    main.stdout.readline()
    await_sigterm_held(wait)
    _, stderr = main.communicate(b"\n", TIMEOUT_SECONDS)
    assert main.returncode == 0
    assert b"cannot save the outputs" in stderr
    wait.terminate()
    assert pod.collected(wait) == CollectedOutputs()


def test_no_part_of_a_report_passes_for_the_whole(pod):
    pod.run_main("sh", "-c", "echo one >a; echo said", result=True, paths="ab")
    whole = pod.report()[0].removesuffix("\n")
    lines = whole.split("\n")
    parts = [whole[:cut] for cut in range(len(whole))] + [whole[cut:] for cut in range(1, len(whole))]
    parts += ["\n".join(lines[:lost] + lines[lost + 1 :]) for lost in range(len(lines))]
    assert parse_report(whole) == CollectedOutputs("said\n", {"a": "one\n"}, {"b": "no such file or directory"})
    assert [part for part in parts if parse_report(part) is not None] == []


@pytest.mark.parametrize("record", ["stdout", "stdout !!!!", "stdout \u00e9", "file YQ==", "other YQ==", ""])
def test_a_malformed_record_spoils_the_report(record):
    body = f"tiphys-report 1\n{record}\n"
    assert parse_report(f"{body}end {len(body)}\n") is None
