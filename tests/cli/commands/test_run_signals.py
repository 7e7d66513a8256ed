"""`tiphys run` under signals, and on a terminal."""

import contextlib
import os
import pty
import re
import signal

import pytest

from tests.local.running import is_running
from tests.local.workflows import for_each, in_turn, shell, workflow, writing
from tests.store.logs import connect

LINGER = "sleep 600 & echo pids $$ $!; wait"


def pids_from(process) -> list[str]:
    return next(line for line in process.stdout if "| pids" in line).split()[-2:]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_workflow_and_its_exit_handler_runs(tiphys, number):
    document = workflow(shell(f"trap 'echo tidied; exit' TERM; {LINGER}"), shell("echo goodbye", "bye"), onExit="bye")
    process = tiphys.start("run", tiphys.file(document))
    pids = pids_from(process)
    process.send_signal(number)
    out, _ = process.communicate(timeout=60)
    assert (process.returncode, "| tidied" in out, "| goodbye" in out) == (1, True, True)
    assert not any(map(is_running, pids))
    assert tiphys.json("replay", "test")["message"] == "Stopped with strategy 'Stop'"


def test_a_second_signal_terminates_everything(tiphys):
    stubborn = shell(f"trap '' TERM; {LINGER}")
    process = tiphys.start("run", tiphys.file(workflow(stubborn, onExit="work")))
    pids = []
    for _ in ("step", "exit handler"):
        pids += pids_from(process)
        process.send_signal(signal.SIGINT)
    assert process.wait(60) == 1
    assert not any(map(is_running, pids))
    assert tiphys.json("replay", "test")["message"] == "Stopped with strategy 'Terminate'"


def test_a_signal_ends_a_question(tiphys):
    process = tiphys.start("run", tiphys.file(in_turn({"name": "pause", "suspend": {}})))
    next(line for line in process.stderr if "Press Enter" in line)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 1


def test_a_killed_run_is_cleaned_up_and_not_listed_as_running(tiphys):
    (path := tiphys.folder / "out").write_text("mine")
    process = tiphys.start(
        "run", tiphys.file(workflow(shell(f"echo new > {path}; pwd; {LINGER}", outputs=writing(path))))
    )
    folder = process.stdout.readline().split()[-1]
    pids = pids_from(process)
    assert [run["phase"] for run in tiphys.json("list")] == ["Running"]
    process.kill()
    process.communicate(timeout=60)  # The reaper holds stderr open until it is done.
    assert [run["phase"] for run in tiphys.json("list")] == ["Interrupted"]
    assert "was interrupted" in tiphys("replay", "test").stderr
    assert (path.read_text(), any(map(is_running, pids)), os.path.lexists(folder)) == ("mine", False, False)


class Screen:
    def __init__(self, tiphys, document: dict) -> None:
        self.descriptor, theirs = pty.openpty()
        tiphys.environment |= {"TERM": "xterm", "COLUMNS": "100", "LINES": "12"}
        self.process = tiphys.start("run", tiphys.file(document), stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        self.raw = b""

    def shows(self, text: str) -> bool:
        """Read until it does, or the run is over."""
        with contextlib.suppress(OSError):
            while text.encode() not in re.sub(rb"\x1b\[[0-9;]*m", b"", self.raw):
                self.raw += (data := os.read(self.descriptor, 1 << 16))
                if not data:
                    return False
            return True
        return False


def test_a_terminal_gets_a_live_tree_and_can_answer(tiphys):
    gate = tiphys.folder / "gate"
    work = shell(rf"printf '\033[2J[red]x\n'; until [ -e {gate} ]; do sleep 0.02; done")
    screen = Screen(tiphys, in_turn(work, {"name": "pause", "suspend": {}}))
    assert screen.shows(r"work | \x1b[2J[red]x")
    assert screen.shows("└─ ● work")
    gate.touch()
    assert screen.shows("Press Enter")
    os.write(screen.descriptor, b"\n")
    assert screen.shows("default/test Succeeded")
    assert screen.process.wait(60) == 0
    assert not screen.shows("nothing that it writes"), "it reads to the end"
    assert screen.raw.rindex(b"\x1b[?25h") > screen.raw.rindex(b"\x1b[?25l"), "the cursor is visible again"
    os.close(screen.descriptor)


def test_a_tall_tree_keeps_what_runs_in_view(tiphys):
    screen = Screen(tiphys, for_each(list(range(20)), shell("[ {{inputs.parameters.n}} != 15 ] || sleep 600")))
    assert screen.shows("✔ each(19:19)")
    assert screen.shows("● each(15:15)")
    assert screen.shows("and 14 more")
    screen.process.terminate()
    assert screen.shows("default/test Failed")
    os.close(screen.descriptor)


def test_a_third_signal_gives_up_on_a_locked_log(tiphys):
    process = tiphys.start("run", tiphys.file(workflow(shell(LINGER))))
    pids = pids_from(process)
    with connect(tiphys.log) as other:
        other.execute("BEGIN IMMEDIATE")
        for notice in ("Stopping", "Terminating", "Leaving"):
            process.send_signal(signal.SIGINT)
            next(line for line in process.stderr if notice in line)
        assert process.wait(60) == 1
    assert not any(map(is_running, pids))
    assert [run["phase"] for run in tiphys.json("list")] == ["Interrupted"]
