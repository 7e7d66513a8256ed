"""The wheel holds one package, and works beside a project's own folders of the same names as ours."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

from tiphys.controller.version import VERSION

ROOT = Path(__file__).parents[2]
FOLDERS = ("controller", "store", "migrations")
RUN = """
import sys, tiphys.store
from tiphys.controller.cli.main import main
assert tiphys.store.__file__.startswith(sys.argv.pop(1))
main()
"""


def test_the_wheel_holds_only_tiphys_and_runs_beside_folders_named_like_its_parts(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    installed = tmp_path / "installed"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(installed)
    assert {each.name for each in installed.iterdir()} == {"tiphys", f"tiphys-{VERSION}.dist-info"}

    project = tmp_path / "project"
    for name in FOLDERS:
        (project / name).mkdir(parents=True)
        (project / name / "__init__.py").write_text("raise SystemExit('the project has its own')")
    command = [sys.executable, "-c", RUN, str(installed), "run", ROOT / "examples/hello.yaml"]
    environment = os.environ | {"PYTHONPATH": f"{project}{os.pathsep}{installed}", "TIPHYS_LOG": "log.db"}
    result = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True, check=False)
    assert (result.returncode, "Succeeded" in result.stdout) == (0, True), result.stderr
