"""A real one-node Kubernetes in namespaces of its own, with no route out."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from tests.harness import daemons, layers, tools
from tests.harness.credentials import write_credentials
from tests.harness.images import Images
from tests.harness.tools import TOOLS, ClusterError

REPOSITORY = Path(__file__).resolve().parents[2]
MACHINE = Path(__file__).resolve().with_name("machine.py")
UNSHARE = ["unshare", "--net", "--mount", "--pid", "--cgroup", "--fork", "--mount-proc", "--kill-child"]
START_SECONDS = 180


class Cluster:
    """The cluster whose state is in one folder, whichever process started it."""

    def __init__(self, state: Path | None = None) -> None:
        default = os.environ.get("CLUSTER_DIR") or Path(tempfile.gettempdir()) / "test-cluster"
        self.state = Path(state or default).absolute()
        self.kubeconfig = self.state / "kubeconfig-outside"
        self._unshare: subprocess.Popen[bytes] | None = None

    def up(self, *, node: bool = True, environment: dict[str, str] | None = None) -> None:
        """Install what is missing and start afresh. With no node, pods stay Pending. `environment` is the daemons'."""
        tools.install()
        self.down()
        self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(self.state.iterdir()):
            raise ClusterError(f"{self.state} holds other files, which `down` would delete; set CLUSTER_DIR elsewhere")
        with socket.create_server(("127.0.0.1", 0)) as listener:
            write_credentials(self.state, listener.getsockname()[1])
            layers.add_stand_ins(Images(self.state / "images"))
            self._start_machine(listener, node, environment or {})
        self.wait_for("get", "serviceaccount", "default")
        if node:
            self.wait_for("wait", "node/node", "--for=condition=Ready", "--timeout=2s")

    def down(self) -> None:
        """End every process and delete the state. The kernel ends the others when the first one dies."""
        if pid := self._first_process():
            os.kill(pid, signal.SIGKILL)
            while Path(f"/proc/{pid}").exists():
                time.sleep(0.1)
        if self._unshare:
            self._unshare.wait()
        if (self.state / "tokens.csv").exists():
            shutil.rmtree(self.state)

    def kubectl(self, *arguments: str | Path) -> str:
        cache = self.state / "kubectl-cache"
        return tools.run(TOOLS / "bin/kubectl", "--kubeconfig", self.kubeconfig, "--cache-dir", cache, *arguments)

    def wait_for(self, *arguments: str) -> None:
        """Repeat a kubectl command until it succeeds."""
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                self.kubectl(*arguments)
                return
            except ClusterError as error:
                if time.monotonic() > deadline or not self._first_process():
                    raise ClusterError(f"{error}\n{self._ends_of_logs()}") from None
            time.sleep(0.5)

    def add_image(self, name: str, root: Path, config: dict[str, Any], *, on_busybox: bool = False) -> None:
        """Serve a folder as every image whose name ends in `name`."""
        self.pid()  # Refuses a cluster that is not running, whose next start would discard the image.
        base = [layers.base_layer()] if on_busybox else []
        Images(self.state / "images").add(name, [*base, layers.folder_layer(root)], config)

    def inside(self, *command: str | Path) -> list[str]:
        """The command line that runs `command` in the cluster's network, where the kubeconfig is another."""
        kubeconfig = f"KUBECONFIG={self.state}/kubeconfig"
        return ["nsenter", "-t", str(self.pid()), "--net", "env", kubeconfig, *map(str, command)]

    def start_inside(self, name: str, *command: str | Path) -> None:
        """A server in the cluster's network, which ends with the cluster. Its output goes to NAME.log."""
        enter = ["setsid", "--fork", "nsenter", "-t", str(self.pid()), "--net", "--pid"]
        with (self.state / f"{name}.log").open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            subprocess.run([*enter, *command], cwd=REPOSITORY, check=True, **streams)

    def daemon_pid(self, daemon: str) -> int | None:
        """Looks only among this cluster's own processes, where each daemon is the child of a shell loop."""
        program = daemons.program_of(daemon)
        candidates = (pid for loop in _children(self.pid()) for pid in _children(loop))
        return next((pid for pid in candidates if _arguments(pid)[0] == program), None)

    def kill_daemon(self, daemon: str) -> None:
        """SIGKILL etcd, apiserver, controller-manager, scheduler, containerd or kubelet. It is back in a second."""
        if not (pid := self.daemon_pid(daemon)):
            raise ClusterError(f"{daemon} is not running")
        os.kill(pid, signal.SIGKILL)

    def compact(self) -> None:
        """Have etcd forget all its history. The API server's cache remembers some until that restarts."""
        etcdctl = self.inside("ETCDCTL_API=3", TOOLS / "bin/etcdctl")
        (member,) = json.loads(tools.run(*etcdctl, "endpoint", "status", "--write-out", "json"))
        tools.run(*etcdctl, "compact", str(member["Status"]["header"]["revision"]))

    def kill_container(self, container_id: str) -> None:
        """SIGKILL a container's first process, given the id in its pod's status."""
        ctr = ["nsenter", "-t", str(self.pid()), "--mount", "--pid", "ctr", "--namespace", "k8s.io"]
        tools.run(*ctr, "tasks", "kill", "--signal", "SIGKILL", container_id.removeprefix("containerd://"))

    def pid(self) -> int:
        """The id, out here, of the namespaces' process 1."""
        if not (pid := self._first_process()):
            raise ClusterError(f"no cluster is running in {self.state}; start one with `make dev-cluster`")
        return pid

    def _first_process(self) -> int | None:
        # The folder is checked too, because a stale pid file may by now name another cluster's process.
        with contextlib.suppress(OSError, ValueError):
            for pid in _children(int((self.state / "pid").read_text())):
                is_machine = any(argument.endswith(MACHINE.name) for argument in _arguments(pid))
                if is_machine and Path(f"/proc/{pid}/cwd").samefile(self.state):
                    return pid
        return None

    def _start_machine(self, listener: socket.socket, node: bool, environment: dict[str, str]) -> None:
        machine = [sys.executable, "-B", "-P", str(MACHINE), str(listener.fileno()), "node" if node else "none"]
        with (self.state / "machine.log").open("wb") as log:
            self._unshare = subprocess.Popen(
                [*UNSHARE, *machine],
                cwd=self.state,
                env={
                    "PATH": f"{TOOLS}/bin:/usr/sbin:/usr/bin:/sbin:/bin",
                    "PYTHONPATH": str(REPOSITORY),
                    **environment,
                },
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        (self.state / "pid").write_text(str(self._unshare.pid))
        while self._unshare.poll() is None and not self._first_process():
            time.sleep(0.05)

    def _ends_of_logs(self) -> str:
        logs = sorted(self.state.glob("*.log"))
        return "\n".join(f"--- {log}\n{log.read_text(errors='replace')[-1000:]}" for log in logs)


def _children(pid: int) -> list[int]:
    return [int(child) for child in _read_proc(f"{pid}/task/{pid}/children").split()]


def _arguments(pid: int) -> list[str]:
    return _read_proc(f"{pid}/cmdline").split("\0")


def _read_proc(name: str) -> str:
    try:
        return Path("/proc", name).read_text(errors="replace")
    except OSError:  # The process has ended.
        return ""
