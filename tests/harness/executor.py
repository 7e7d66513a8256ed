"""Building the static wrapper."""

import os
import shutil
import subprocess
from pathlib import Path

from tiphys.controller.executor import protocol

FLAGS = ["-std=c11", "-Os", "-static", "-s", "-Wall", "-Wextra", "-Werror"]


def compiler() -> str | None:
    return shutil.which(os.environ.get("CC", "cc"))


def build_root(root: Path) -> Path:
    """Put the program where the image has it, under `root`, and return it."""
    program = root / protocol.PROGRAM.lstrip("/")
    program.parent.mkdir(parents=True, exist_ok=True)
    sources = sorted(Path(protocol.__file__).parent.glob("wrapper/*.c"))
    subprocess.run([compiler() or "cc", *FLAGS, "-o", program, *sources], check=True)
    for entry in root.rglob("*"):
        entry.chmod(0o755)
    return program
