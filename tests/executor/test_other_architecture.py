"""The wrapper, built for the other of amd64 and arm64, and run under qemu."""

import platform
import shutil

import pytest

from tests.executor.pod import Pod
from tests.harness import executor
from tiphys.controller.model.pods import CollectedOutputs

OTHER = "x86_64" if platform.machine() == "aarch64" else "aarch64"
COMPILER, QEMU = f"{OTHER}-linux-gnu-gcc", f"qemu-{OTHER}-static"


@pytest.fixture
def pod(tmp_path, monkeypatch):
    """The kernel does not know to start qemu, so scripts take the places of the program and its copy."""
    if not (shutil.which(COMPILER) and shutil.which(QEMU)):
        pytest.skip(f"it needs {COMPILER} and {QEMU}")
    monkeypatch.setenv("CC", COMPILER)
    program = executor.build_root(tmp_path / "root")
    (script := tmp_path / "emulated").write_text(f'#!/bin/sh\nexec {QEMU} {program} "$@"\n')
    script.chmod(0o755)
    pod = Pod(script, tmp_path)
    pod.install()
    (copy,) = (each for each in pod.shared.iterdir() if each.is_file() and each.read_bytes() == program.read_bytes())
    copy.unlink()
    copy.symlink_to(script)
    yield pod
    pod.close()


def test_it_runs_a_step_stops_its_sidecar_and_reports_the_outputs(pod):
    sidecar = pod.start_sidecar("echo up; sleep 600")
    sidecar.stdout.readline()
    out = str(pod.folder / "out")
    done = pod.run_main("sh", "-c", f"printf 'h\\303\\251' | tee {out}; exit 3", result=True, paths=[out])
    assert (done.returncode, done.stdout) == (3, "hé".encode())
    assert pod.collected() == CollectedOutputs(stdout="hé", files={out: "hé"})
    assert sidecar.wait(60) in (0, 143)
