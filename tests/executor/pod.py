"""A pod's three containers as plain processes in one folder."""

import re
import subprocess
from subprocess import PIPE

from controller.executor import protocol
from controller.model.pods import Job

# Only ends a test that would otherwise hang.
PATIENCE = 60


def expand_as_kubelet(argument):
    return re.sub(r"\$\$|\$\(\w+\)", lambda found: "$" if found[0] == "$$" else "expanded", argument)


class Pod:
    def __init__(self, program, folder):
        self.program, self.folder = program, folder
        self.shared, self.script = folder / "shared", folder / "script"
        self.shared.mkdir()
        self._processes = []

    def install(self, script=None, **options):
        process = self._start("init", protocol.install_command(script), **options)
        assert process.wait(PATIENCE) == 0

    def start_main(self, *command, result=False, paths=(), **options):
        job = Job({}, {}, {}, capture_result=result, output_paths=tuple(paths))
        return self._start("main", protocol.run_command(job), *command, **options)

    def run_main(self, *command, stdin=b"", **options):
        process = self.start_main(*command, **options)
        stdout, stderr = process.communicate(stdin, PATIENCE)
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def start_wait(self, inline_limit=4096):
        return self._start("wait", protocol.report_command(inline_limit))

    def report(self, wait=None):
        """The termination message and the log of the `wait` container."""
        wait = wait or self.start_wait()
        stdout, stderr = wait.communicate(timeout=PATIENCE)
        assert (wait.returncode, stderr) == (0, b"")
        return self.message("wait"), stdout.decode("ascii")

    def collected(self, wait=None):
        message, log = self.report(wait)
        return protocol.parse_report(message or log)

    def message(self, container):
        return (self.folder / f"{container}.message").read_text()

    def close(self):
        for process in self._processes:
            with process:
                process.kill()

    def _start(self, container, ours, *theirs, **options):
        message = self.folder / f"{container}.message"
        message.write_text("")
        places = {
            protocol.PROGRAM: self.program,
            protocol.SHARED_DIR: self.shared,
            f"{protocol.SHARED_DIR}/tiphys-exec": self.shared / "tiphys-exec",
            protocol.SCRIPT_PATH: self.script,
            protocol.TERMINATION_LOG: message,
        }
        command = [places.get(argument) or expand_as_kubelet(argument) for argument in ours]
        options = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "cwd": self.folder} | options
        self._processes.append(subprocess.Popen([*command, *theirs], **options))
        return self._processes[-1]
