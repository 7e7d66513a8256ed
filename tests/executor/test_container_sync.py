"""Container sets and sidecars."""

import pytest

from tests.executor.pod import TIMEOUT_SECONDS
from tests.executor.test_report import await_sigterm_held

UNTIL_TOLD = "echo ready; read line"
FOR_EVER = "echo ready; while :; do sleep 0.02; done"


def test_a_member_runs_only_after_its_dependencies(pod):
    pod.become(members={"a": (), "b": ("a",), "main": ("a", "b")})
    later = [pod.start_member(name, f"echo {name} >>order") for name in ("main", "b")]
    for process in later:
        await_sigterm_held(process)
    pod.start_member("a", "echo a >>order")
    assert [process.wait(TIMEOUT_SECONDS) for process in later] == [0, 0]
    assert (pod.folder / "order").read_text().split() == ["a", "b", "main"]


@pytest.mark.parametrize(("ending", "code"), [("exit 3", 3), ("kill -9 $PPID", 137)])
def test_a_failure_passes_down_the_dependencies(pod, ending, code):
    pod.become(members={"a": (), "b": ("a",), "c": ("b",)})
    later = [pod.start_member(name, "touch ran") for name in "bc"]
    pod.start_member("a", ending)
    assert [process.wait(TIMEOUT_SECONDS) for process in later] == [64, 64]
    assert pod.message("b") == f'dependency "a" exited with non-zero code: {code}'
    assert pod.message("c") == f'dependency "b" exited with non-zero code: {code}'
    assert not (pod.folder / "ran").exists()


def test_a_member_that_is_stopped_while_it_waits_never_runs(pod):
    pod.become(members={"a": (), "b": ("a",)})
    first, second = pod.start_member("a", UNTIL_TOLD), pod.start_member("b", "touch ran")
    first.stdout.readline()
    await_sigterm_held(second)
    second.terminate()
    first.communicate(b"\n", TIMEOUT_SECONDS)
    assert (first.returncode, second.wait(TIMEOUT_SECONDS), (pod.folder / "ran").exists()) == (0, 143, False)


@pytest.mark.parametrize(("tries", "code", "said"), [(2, 1, "x\nx\n"), (5, 0, "x\nx\nx\n")])
def test_a_member_is_tried_until_it_succeeds_or_has_no_tries_left(pod, tries, code, said):
    pod.become(members={"main": ()}, member_tries=tries, member_pause=1)
    assert pod.run_main("sh", "-c", "echo x | tee -a tries; test $(wc -l <tries) = 3", result=True).returncode == code
    assert pod.collected().stdout == said


@pytest.mark.parametrize("script", [FOR_EVER, "echo ready; exit 1"])
def test_a_stopped_member_is_not_tried_again(pod, script):
    pod.become(members={"a": ()}, member_tries=2, member_pause=2 * TIMEOUT_SECONDS * 1000)
    member = pod.start_member("a", script)
    member.stdout.readline()
    member.terminate()
    assert member.communicate(timeout=TIMEOUT_SECONDS)[0] == b""


def test_main_can_gather_what_a_later_member_writes(pod):
    pod.become(members={"main": (), "a": ("main",)})
    pod.start_member("a", "echo late >out")
    pod.run_main("true", paths=["out"], outlast=True)
    assert pod.collected().files == {"out": "late\n"}


def test_a_sidecar_is_stopped_after_the_step_and_waited_for(pod):
    sidecar = pod.start_sidecar(f"trap 'sleep 0.2; cp made flushed; exit 0' TERM; {FOR_EVER}")
    sidecar.stdout.readline()
    pod.run_main("sh", "-c", "echo all >made")
    pod.collected()
    assert ((pod.folder / "flushed").read_text(), sidecar.wait(TIMEOUT_SECONDS)) == ("all\n", 0)


def test_a_sidecar_that_will_not_stop_is_killed(pod):
    sidecar = pod.start_sidecar(f"trap '' TERM; {FOR_EVER}", grace=0)
    sidecar.stdout.readline()
    pod.run_main("true")
    assert sidecar.wait(TIMEOUT_SECONDS) == 137


def test_a_sidecar_may_end_first_with_its_own_code(pod):
    assert pod.start_sidecar("exit 5").wait(TIMEOUT_SECONDS) == 5
