"""Image layers made from this machine's own programs, since the cluster can pull nothing."""

import io
import re
import subprocess
import tarfile
from collections.abc import Iterable
from pathlib import Path

from tests.harness.images import Images

STAND_INS = Path(__file__).resolve().parent / "stand-ins"
BUSYBOX = Path("/bin/busybox")
BASH = Path("/bin/bash")


def add_stand_ins(images: Images) -> None:
    base = base_layer()
    images.add("busybox", [base], {"Cmd": ["sh"]})
    images.add("pause", [base], {"Entrypoint": ["sh", "-c", "trap exit TERM INT; sleep 9999999 & wait"]})
    images.add("python", [base, _python_layer()], {"Cmd": ["python3"]})
    images.add("argosay:v2", [base, _layer({"argosay": STAND_INS / "argosay"})], {"Entrypoint": ["/argosay"]})
    images.add("distroless", [_layer({"echo": BUSYBOX})], {"Entrypoint": ["/echo"]})


def folder_layer(folder: Path) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for entry in sorted(folder.iterdir()):
            tar.add(entry, entry.name)
    return out.getvalue()


def base_layer() -> bytes:
    applets = subprocess.check_output([BUSYBOX, "--list"], text=True).split()
    files = _in_place([BUSYBOX, BASH, Path("/etc/os-release"), *libraries([BASH])])
    links = {f"bin/{applet}": "busybox" for applet in applets if applet != "busybox"}
    folders = {"tmp": 0o1777, "mnt": 0o755, "home": 0o755, "opt": 0o755}
    return _layer(files | {"bin/cowsay": STAND_INS / "cowsay"}, links | {"usr/bin/env": str(BUSYBOX)}, folders)


def _python_layer() -> bytes:
    python = Path("/usr/bin/python3").resolve()
    stdlib = Path("/usr/lib") / python.name
    files = _in_place([stdlib, *libraries([python, *stdlib.glob("lib-dynload/*.so")])])
    files |= {"usr/bin/python3": python, f"usr/lib/{python.name}/sitecustomize.py": STAND_INS / "sitecustomize.py"}
    return _layer(files, {"usr/bin/python": "python3"})


def libraries(programs: list[Path]) -> list[Path]:
    listing = subprocess.check_output(["ldd", *programs], text=True)
    return [Path(found) for found in re.findall(r"(/\S+) \(0x", listing)]


def _in_place(files: Iterable[Path]) -> dict[str, Path]:
    return {str(file.relative_to("/")): file for file in files}


def _layer(files: dict[str, Path], links: dict[str, str] | None = None, folders: dict[str, int] | None = None) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", dereference=True) as tar:
        for name, source in sorted(files.items()):
            tar.add(source, name)
        for name, target in (links or {}).items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            tar.addfile(link)
        for name, mode in (folders or {}).items():
            folder = tarfile.TarInfo(name)
            folder.type, folder.mode = tarfile.DIRTYPE, mode
            tar.addfile(folder)
    return out.getvalue()
