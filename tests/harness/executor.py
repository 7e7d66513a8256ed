"""Building the executor image, whose only file is the static wrapper."""

import os
import shutil
import subprocess
from pathlib import Path

from controller.executor import protocol

IMAGE = "tiphys:0.1.0"
# A numeric user other than root, so that pods with `runAsNonRoot` accept the image.
IMAGE_CONFIG = {"User": "65532:65532"}
FLAGS = ["-std=c11", "-Os", "-static", "-s", "-Wall", "-Wextra", "-Werror"]


def compiler() -> str | None:
    return shutil.which(os.environ.get("CC", "cc"))


def build_root(root: Path) -> Path:
    """Make `root` the image's file system, and return the program in it."""
    program = root / protocol.PROGRAM.lstrip("/")
    program.parent.mkdir(parents=True, exist_ok=True)
    sources = sorted(Path(protocol.__file__).parent.glob("*.c"))
    subprocess.run([compiler() or "cc", *FLAGS, "-o", program, *sources], check=True)
    for entry in root.rglob("*"):
        entry.chmod(0o755)
    return program
