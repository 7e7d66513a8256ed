"""The founding reports and their kin, with the controller killed all the while."""

import subprocess
import sys

from tests.harness.cluster import REPOSITORY
from tests.harness.conformance.cases import find_cases
from tests.harness.processes import TIPHYS, free_port

CASES = REPOSITORY / "tests/cluster/cases"


def test_every_case_ends_as_specified_and_replays_to_its_status(cluster, tmp_path):
    files = [case.file for case in find_cases([CASES])]
    log, port = tmp_path / "log.db", free_port()
    controller = f"{TIPHYS} controller --log {log} --health-port {port} --metrics-port {free_port()}"
    options = ["--controller", controller, "--replay-log", log, "--timeout", "400"]
    options += ["--kill-every", "8", "--ready", f"http://127.0.0.1:{port}/startupz"]
    command = [sys.executable, "-m", "tests.harness.conformance", *files, *options, "--jobs", "12"]
    ran = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=False)
    assert ran.stdout.splitlines()[-1] == f"{len(files)} passed, 0 failed", ran.stdout + ran.stderr
