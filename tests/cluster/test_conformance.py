"""The founding reports and their kin, with the controller killed all the while."""

import subprocess
import sys

from tests.harness.cluster import REPOSITORY
from tests.harness.conformance.cases import find_cases
from tests.harness.processes import TIPHYS

CASES = REPOSITORY / "tests/cluster/cases"


def test_every_case_ends_as_specified_and_replays_to_its_status(cluster, tmp_path):
    files = [case.file for case in find_cases([CASES])]
    log = tmp_path / "log.db"
    options = ["--controller", f"{TIPHYS} controller --log {log}", "--replay-log", log, "--kill-every", "8"]
    command = [sys.executable, "-m", "tests.harness.conformance", *files, *options, "--jobs", "12"]
    ran = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=False)
    assert ran.stdout.splitlines()[-1] == f"{len(files)} passed, 0 failed", ran.stdout + ran.stderr
