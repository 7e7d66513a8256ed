"""Installing and running the programs that a cluster is made of."""

import contextlib
import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

TOOLS = Path(os.environ.get("CLUSTER_TOOLS", Path.home() / ".cache/test-cluster")).absolute()
DEBIAN_PACKAGES = [
    "busybox-static",
    "ca-certificates",
    "conntrack",
    "containerd",
    "containernetworking-plugins",
    "git",
    "iproute2",
    "iptables",
    "openssh-client",
    "openssl",
    "python3",
    "runc",
]
CONDA_PACKAGES = ["kubernetes-server=1.34", "kubernetes-node=1.34", "kubernetes-client=1.34", "etcd", "coredns"]


class ClusterError(Exception):
    """Something that the person running the tests has to put right."""


def environment() -> dict[str, str]:
    return {**os.environ, "PATH": f"{os.environ['PATH']}:/usr/sbin:{TOOLS}/bin"}


def run(*command: str | Path, cwd: Path | None = None) -> str:
    """Return a command's output, or raise with its complaint."""
    done = subprocess.run(command, cwd=cwd, env=environment(), capture_output=True, text=True)
    if done.returncode:
        raise ClusterError(f"`{' '.join(map(str, command))}` failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def install() -> None:
    if os.geteuid() != 0:
        raise ClusterError("the test cluster needs root, to make namespaces and run containers")
    with installing():
        if not all((TOOLS / "bin" / name).exists() for name in ("kubelet", "coredns")):
            install_from_conda_forge(TOOLS, *CONDA_PACKAGES)
        _install_from_debian()


def helm() -> Path:
    """Installed at its first use. It needs no root."""
    with installing():
        if not (program := TOOLS.with_name(f"{TOOLS.name}-helm") / "bin/helm").exists():
            install_from_conda_forge(program.parents[1], "kubernetes-helm")
    return program


@contextlib.contextmanager
def installing() -> Iterator[None]:
    """Test workers take turns at the package managers."""
    with Path(tempfile.gettempdir(), "test-cluster-installing.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def install_from_conda_forge(prefix: Path, *packages: str) -> None:
    if not shutil.which("micromamba"):
        raise ClusterError(f"put micromamba on PATH: it installs {', '.join(packages)} from conda-forge into {prefix}")
    print(f"installing {', '.join(packages)} into {prefix}", file=sys.stderr)
    run("micromamba", "create", "-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge", *packages)


def _install_from_debian() -> None:
    if not shutil.which("apt-get"):
        raise ClusterError("the test cluster needs Debian, whose packages provide its container runtime and images")
    if missing := [package for package in DEBIAN_PACKAGES if not _is_installed(package)]:
        print(f"installing {', '.join(missing)}", file=sys.stderr)
        run("apt-get", "update", "-qq")
        run("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-y", "-qq", *missing)


def _is_installed(package: str) -> bool:
    status = subprocess.run(["dpkg-query", "-W", "-f=${db:Status-Status}", package], capture_output=True, text=True)
    return status.stdout == "installed"
