"""A pod's three containers as plain processes in one folder."""

import os
import re
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

from msgspec.structs import replace

from tiphys.controller.executor import encryption, protocol
from tiphys.controller.executor.paths import TERMINATION_LOG
from tiphys.controller.model.pods import PodRequest

# Only ends a test that would otherwise hang.
TIMEOUT_SECONDS = 60


def expand_as_kubelet(argument):
    return re.sub(r"\$\$|\$\(\w+\)", lambda found: "$" if found[0] == "$$" else "expanded", argument)


class Pod:
    def __init__(self, program, folder):
        self.program, self.folder = program, folder
        self.shared, self.script = folder / "shared", folder / "script"
        self.shared.mkdir()
        self.own = self.shared / "ctr/main"
        self.pod_request = PodRequest({}, {}, {})
        self.credentials = folder / "credentials"
        self.wrapping = protocol.Wrapping()
        self._processes = []

    def install(self, script=None, files=None, **options):
        files = (files or {}) | ({} if script is None else {protocol.SCRIPT_PATH: script})
        process = self._start("init", protocol.install_command([*self.pod_request.own, "side"], files), **options)
        assert process.wait(TIMEOUT_SECONDS) == 0

    def start_main(
        self, *command, result=False, paths=(), copies=(), tars=(), open_copies=False, outlast=False, **options
    ):
        pod_request = replace(self.pod_request, capture_result=result, output_paths=tuple(paths))
        return self._start(
            "main",
            protocol.run_command(pod_request, "main", copies, open_copies, outlast, self.wrapping, tars),
            *command,
            **options,
        )

    def become(self, **fields):
        self.pod_request = replace(self.pod_request, **fields)
        self.install()

    def start_member(self, name, script):
        command = protocol.run_command(self.pod_request, name, wrapping=self.wrapping)
        return self._start(name, command, "sh", "-c", script)

    def start_sidecar(self, script, grace=TIMEOUT_SECONDS):
        return self._start(
            "side", protocol.sidecar_command(self.pod_request, "side", protocol.Wrapping(grace)), "sh", "-c", script
        )

    def run_main(self, *command, stdin=b"", **options):
        process = self.start_main(*command, **options)
        stdout, stderr = process.communicate(stdin, TIMEOUT_SECONDS)
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def route(self, sure_bytes=4096):
        return {
            "message": str(self.folder / "wait.message"),
            "sure_bytes": sure_bytes,
            "credentials": [str(self.folder / "absent"), str(self.credentials)],
            "result_metadata": {"namespace": "ns"},
        }

    def start_wait(self, sure_bytes=4096, live_progress=False, in_volumes=()):
        route = self.route(sure_bytes=sure_bytes)
        command = protocol.report_command(self.pod_request, ["side"], route, live_progress, in_volumes=in_volumes)
        return self._start_python("wait", command)

    def start_saving(self, *artifacts):
        """The `wait` container of a `main` that streams these as its `tars`."""
        report = protocol.report_command(self.pod_request, [], None, reads_spool=True)
        outputs = [
            {"artifact": each, "within": protocol.SHARED_DIR, "spool": f"ctr/main/tar-{index}"}
            for index, each in enumerate(artifacts)
        ]
        plan = {"outputs": outputs, "report": [str(self.program), *report[1:]], **self.route()}
        return self._start_python("wait", protocol.helper_command("save", plan))

    def start_loading(self, **artifacts):
        """An `init` container, which loads each to its name."""
        inputs = [{"artifact": each, "path": str(self.folder / name)} for name, each in artifacts.items()]
        return self._start_python("init", protocol.helper_command("load", {"inputs": inputs, "install": []}))

    def _start_python(self, container, command):
        environment = os.environ | protocol.HELPER_VARIABLES | {"PYTHONPATH": str(Path(protocol.__file__).parents[3])}
        # Where no Secret names the keys, these stop a client from looking for a cloud's identity.
        environment |= {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key", "AWS_EC2_METADATA_DISABLED": "true"}
        command = [each for each in command if each != "-I"]
        return self._start(container, command, env=environment, start_new_session=True)

    def report(self, wait=None):
        """The termination message and the log of the `wait` container."""
        wait = wait or self.start_wait()
        stdout, stderr = wait.communicate(timeout=TIMEOUT_SECONDS)
        assert (wait.returncode, stderr) == (0, b"")
        return self.message("wait"), stdout.decode("ascii")

    def collected(self, wait=None):
        message, log = self.report(wait)
        if receipt := encryption.find_receipt(message):
            message = encryption.decrypt(receipt, encryption.ciphertext_in_log(receipt, log.encode()))
        return protocol.parse_report(message)

    def message(self, container):
        return (self.folder / f"{container}.message").read_text()

    def placed(self, text):
        return text.replace(protocol.SHARED_DIR, str(self.shared))

    def close(self):
        for process in self._processes:
            with process:
                process.kill()

    def _start(self, container, ours, *theirs, **options):
        message = self.folder / f"{container}.message"
        message.write_text("")
        paths = {
            protocol.PROGRAM: self.program,
            protocol.PYTHON: sys.executable,
            protocol.SCRIPT_PATH: self.script,
            protocol.VOLUMES_DIR: self.folder,
            TERMINATION_LOG: message,
        }
        command = [paths.get(argument) or self.placed(expand_as_kubelet(argument)) for argument in ours]
        options = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "cwd": self.folder} | options
        self._processes.append(subprocess.Popen([*command, *theirs], **options))
        return self._processes[-1]
