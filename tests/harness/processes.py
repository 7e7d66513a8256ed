"""The controller under test, as a process that can be killed and started again."""

import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from tests.harness.cluster import Cluster

TIPHYS = Path(sys.executable).with_name("tiphys")
LAUNCHER = Path(__file__).with_name("launcher.py")
STOP_SECONDS = 60


_given_ports: set[int] = set()


def free_port() -> int:
    """Never the same twice, since the last one may not be in use yet."""
    with socket.create_server(("", 0)) as probe:
        if (port := probe.getsockname()[1]) in _given_ports:
            return free_port()
    _given_ports.add(port)
    return port


class Process:
    """A command in a session of its own, so that a kill also reaches whatever it started."""

    def __init__(self, command: Sequence[str | Path], output: IO[str], env: dict[str, str] | None = None) -> None:
        self._command, self._output, self._env = command, output, env
        self.restarts = 0
        self._popen = self._spawn()

    @property
    def pid(self) -> int:
        return self._popen.pid

    def poll(self) -> int | None:
        return self._popen.poll()

    def kill(self) -> None:
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self._popen.wait()

    def terminate(self) -> int:
        """Ask it to stop, and return its exit code."""
        self._popen.terminate()
        return self._popen.wait(STOP_SECONDS)

    def restart(self) -> None:
        self.kill()
        self.restarts += 1
        self._popen = self._spawn()

    def _spawn(self) -> subprocess.Popen[bytes]:
        streams = {"stdin": subprocess.DEVNULL, "stdout": self._output, "stderr": self._output}
        return subprocess.Popen(self._command, env=self._env, start_new_session=True, **streams)


class Controller:
    """`tiphys controller` with one log and one file of output, however often it is started."""

    def __init__(self, cluster: Cluster, folder: Path, database: str = "") -> None:
        folder.mkdir(exist_ok=True)
        self.log, self.stderr = database or folder / "log.db", folder / "controller.stderr"
        self._cluster, self._output = cluster, self.stderr.open("a")
        self.health_port, self.metrics_port = free_port(), free_port()
        self.process: Process | None = None
        self.environment = {"KUBECONFIG": str(cluster.kubeconfig)}
        self.constants: dict[str, object] = {}  # Replaced at its start, by their dotted names.

    def start(self, *extra_args: str, inside: bool = False) -> None:
        """Replace any running controller. `inside` the cluster's network, it can reach pods and the registry."""
        self.kill()
        ports = ["--health-port", str(self.health_port), "--metrics-port", str(self.metrics_port)]
        command = [*self._program(), "controller", "--log", self.log, *ports, *extra_args]
        env = {name: value for name, value in os.environ.items() if name != "KUBECONFIG"} | self.environment
        self.process = Process(self._cluster.inside(*command) if inside else command, self._output, env)

    def kill(self) -> None:
        if self.process:
            self.process.kill()

    def terminate(self) -> int:
        """Send SIGTERM, and return the exit code."""
        return self.process.terminate()

    def restart(self) -> None:
        """Send SIGKILL, and start again with the same arguments."""
        self.process.restart()

    def close(self) -> None:
        self.kill()
        self._output.close()

    def _program(self) -> list[str | Path]:
        if not self.constants:
            return [TIPHYS]
        (file := self.stderr.with_name("constants.pickle")).write_bytes(pickle.dumps(self.constants))
        return [sys.executable, "-P", LAUNCHER, file]
