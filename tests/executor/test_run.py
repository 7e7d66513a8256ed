import fcntl
import os
import pty
import signal
import subprocess
import termios

import pytest

from tests.executor.pod import TIMEOUT_SECONDS
from tiphys.controller.model.pods import MAX_RESULT_BYTES, CollectedOutputs

NOT_FOUND = "failed to find name in PATH: exec: "
NOT_STARTED = "failed to start command: fork/exec "


@pytest.mark.parametrize(("script", "code"), [("true", 0), ("exit 7", 7), ("exit 255", 255), ("kill -9 $$", 137)])
def test_the_exit_code_is_the_commands(pod, script, code):
    assert pod.run_main("sh", "-c", script).returncode == code


def test_the_exit_code_survives_an_inherited_ignored_sigchld(pod):
    done = pod.run_main("sh", "-c", "exit 3", preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert done.returncode == 3


def test_the_environment_is_untouched(pod):
    assert pod.run_main("env", env={"a.b": "1", "C": "$(x)"}).stdout == b"a.b=1\nC=$(x)\n"


def test_arguments_are_untouched(pod):
    assert pod.run_main("printf", "[%s]", "%24", "", "--", "a b").stdout == b"[%24][][--][a b]"


@pytest.mark.parametrize("result", [False, True])
def test_the_standard_streams_pass_through(pod, result):
    done = pod.run_main("sh", "-c", "cat; echo err >&2", stdin=b"in\xff", result=result)
    assert (done.stdout, done.stderr) == (b"in\xff", b"err\n")
    assert pod.collected() == CollectedOutputs(stdout="in\ufffd" if result else None)


def test_the_command_inherits_no_descriptors_and_no_blocked_signals(pod):
    assert pod.run_main("sh", "-c", "ls /proc/$$/fd; true", result=True).stdout.split() == [b"0", b"1", b"2"]
    assert int(pod.run_main("grep", "SigBlk", "/proc/self/status").stdout.split()[1], 16) == 0


def test_the_command_can_read_a_terminal(pod):
    ours, theirs = pty.openpty()
    options = {"start_new_session": True, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    main = pod.start_main("head", "-n1", stdin=theirs, **options)
    os.write(ours, b"typed\n")
    assert main.communicate(timeout=TIMEOUT_SECONDS)[0] == b"typed\n"
    os.close(ours)
    os.close(theirs)


def test_path_lookup_skips_what_cannot_run(pod):
    for folder in "abc":
        (pod.folder / folder).mkdir()
    (pod.folder / "a/tool").mkdir()
    (pod.folder / "b/tool").write_text("#!/bin/sh\necho b")
    (pod.folder / "c/tool").write_text("#!/bin/sh\necho c")
    (pod.folder / "c/tool").chmod(0o755)
    assert pod.run_main("tool", env={"PATH": "a:b:c"}).stdout == b"c\n"


@pytest.mark.parametrize(
    ("command", "content", "mode", "message"),
    [
        ("no-such-tool", "", 0o755, NOT_FOUND + '"no-such-tool": executable file not found in $PATH'),
        ("./absent", "", 0o755, NOT_FOUND + '"./absent": stat ./absent: no such file or directory'),
        ("./tool", "#!/bin/sh", 0o644, NOT_FOUND + '"./tool": permission denied'),
        ("./shared", "", 0o755, NOT_FOUND + '"./shared": is a directory'),
        ("./tool", "\x7fELF for another machine", 0o755, NOT_STARTED + "./tool: exec format error"),
        ("./tool", "#!/no/such/shell", 0o755, NOT_STARTED + "./tool: no such file or directory"),
    ],
)
def test_a_command_that_cannot_start_exits_64_and_says_why(pod, command, content, mode, message):
    (pod.folder / "tool").write_text(content)
    (pod.folder / "tool").chmod(mode)
    done = pod.run_main(command, paths=["out"])
    assert (done.returncode, done.stderr.decode(), pod.message("main")) == (64, f"tiphys-exec: {message}\n", message)
    assert pod.collected() == CollectedOutputs(unreadable={"out": "no such file or directory"})


def test_no_command_at_all_still_releases_the_wait_container(pod):
    assert pod.run_main().returncode == 64
    assert pod.message("main") == "the container has no command"
    assert pod.collected() == CollectedOutputs()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGRTMIN + 3])
def test_signals_are_forwarded(pod, number):
    main = pod.start_main("sh", "-c", "echo ready; read line")
    main.stdout.readline()
    main.send_signal(number)
    assert main.wait(TIMEOUT_SECONDS) == 128 + number


def test_a_signal_reaches_the_whole_process_group(pod):
    main = pod.start_main("sh", "-c", "trap : TERM; sh -c 'echo ready; read line'; echo inner $?")
    main.stdout.readline()
    main.terminate()
    assert main.wait(TIMEOUT_SECONDS) == 0
    assert main.stdout.read() == b"inner 143\n"


def test_a_signal_is_forwarded_while_nobody_reads_the_log(pod):
    script = "trap 'echo stopped >&2; exit' TERM; yes & head -c 1 >/dev/null; echo ready >&2; wait"
    main = pod.start_main("sh", "-c", script, result=True)
    main.stdout.read(1)
    main.stdin.write(b"\n")
    main.stdin.flush()
    main.stderr.readline()
    main.terminate()
    assert main.stderr.readline() == b"stopped\n"


def test_orphans_are_adopted_and_reaped(pod):
    orphan = "(sh -c 'echo $$; exec cat <&3' &) 3<&0; while [ ! -e finish ]; do sleep 0.02; done"
    main = pod.start_main("sh", "-c", orphan)
    pid = int(main.stdout.readline())
    main.stdin.close()
    # A zombie keeps its entry in /proc until it is reaped.
    watcher = f"while [ -e /proc/{pid} ]; do sleep 0.02; done; touch finish"
    assert subprocess.run(["sh", "-c", watcher], cwd=pod.folder, timeout=TIMEOUT_SECONDS).returncode == 0
    assert main.wait(TIMEOUT_SECONDS) == 0


def test_only_the_end_of_a_long_stdout_is_kept(pod):
    whole = "".join(f"{number}\n" for number in range(1, 500_001))
    assert pod.run_main("seq", "500000", result=True).stdout == whole.encode()
    assert pod.collected() == CollectedOutputs(stdout=whole[-MAX_RESULT_BYTES - 1 :])


def test_the_result_is_kept_when_the_log_is_closed(pod):
    main = pod.start_main("cat", result=True)
    main.stdout.close()
    main.stdin.write(b"kept")
    main.stdin.close()
    assert main.wait(TIMEOUT_SECONDS) == 0
    assert pod.collected() == CollectedOutputs(stdout="kept")


@pytest.mark.parametrize("daemon", ["cat <&3", "while echo; do :; done"], ids=["silent", "chatty"])
def test_a_daemon_that_holds_stdout_does_not_hold_the_step(pod, daemon):
    main = pod.start_main("sh", "-c", f"exec 3<&0; {daemon} & exit 5", result=True, stdout=subprocess.DEVNULL)
    assert main.wait(TIMEOUT_SECONDS) == 5
    assert pod.collected().stdout.strip() == ""


@pytest.mark.parametrize(("command", "result"), [("no-such-tool", None), ("false", "")])
def test_a_command_that_is_not_found_has_no_result(pod, command, result):
    pod.run_main(command, result=True)
    assert pod.collected().stdout == result
