"""The root file system of deploy/Dockerfile, made from the wheel and this machine's programs."""

import fcntl
import hashlib
import shutil
import sys
import sysconfig
import tempfile
import tomllib
from pathlib import Path

from tests.harness import executor, layers, tools
from tests.harness.cluster import REPOSITORY

CACHE = tools.TOOLS / "image-layers"
PINS = REPOSITORY / "constraints.txt"
PYTHON = "usr/local/bin/python3"
STDLIB = f"usr/local/lib/python{sysconfig.get_python_version()}"
PACKAGES = f"{STDLIB}/site-packages"
PIP = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
# Every cluster unpacks the image, so these parts of Python and git stay out.
UNUSED = shutil.ignore_patterns(
    *("__pycache__", "site-packages", "sitecustomize.py", "config-3*", "_test*", "_tkinter*"),
    *("test", "ensurepip", "idlelib", "lib2to3", "pydoc_data", "tkinter", "turtledemo"),
    *("git-daemon", "git-http-*", "git-imap-send", "git-shell", "scalar"),
)
CONFIG = {"User": "65532:65532", "Entrypoint": ["/usr/local/bin/tiphys"]}


def image_layers() -> list[bytes]:
    return [layers.base_layer(), _cached_runtime(), _own_code()]


def _cached_runtime() -> bytes:
    """Everything but our own code, which is built again only when a pin, the interpreter or this file changes."""
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    dependencies = project["dependencies"]
    inputs = repr([dependencies, PINS.read_text(), sys.version, Path(__file__).read_text()])
    cached = CACHE / f"{hashlib.sha256(inputs.encode()).hexdigest()}.tar"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not cached.exists():
            print(f"building the image's interpreter and dependencies into {CACHE}", file=sys.stderr)
            (CACHE / "partial").write_bytes(_runtime(dependencies))
            for outdated in CACHE.glob("*.tar"):
                outdated.unlink()
            (CACHE / "partial").rename(cached)
        return cached.read_bytes()


def _runtime(dependencies: list[str]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        _add_python(root)
        _add_git_and_ssh(root)
        programs = [root / PYTHON, *root.glob(f"{STDLIB}/lib-dynload/*.so"), *root.glob("usr/bin/*")]
        programs.append(root / "usr/lib/git-core/git-remote-http")
        for library in {*layers.libraries(programs), *_libraries_for_wheels()}:
            _copy(library, root)
        tools.run("strip", "--strip-debug", *programs, *root.rglob("libpython*"))
        tools.run(*PIP, "--target", root / PACKAGES, "--constraint", PINS, *dependencies)
        return _finish(root)


def _add_python(root: Path) -> None:
    shutil.copytree(sysconfig.get_path("stdlib"), root / STDLIB, ignore=UNUSED)
    (root / PYTHON).parent.mkdir()
    shutil.copy(sys.executable, root / PYTHON)
    (root / STDLIB / "dist-packages").symlink_to("site-packages")  # Where Debian's build of Python looks.


def _add_git_and_ssh(root: Path) -> None:
    # Installing this package would change how this machine looks up its own users.
    with tools.installing(), tempfile.TemporaryDirectory() as folder:
        tools.run("apt-get", "update", "-qq")
        tools.run("apt-get", "download", "libnss-unknown", cwd=Path(folder))
        tools.run("dpkg", "--extract", next(Path(folder).iterdir()), root)
    for file in ("/usr/bin/git", "/usr/bin/ssh", CERTIFICATES):
        _copy(Path(file), root)
    for folder in ("usr/lib/git-core", "usr/share/git-core/templates"):
        shutil.copytree(Path("/", folder), root / folder, symlinks=True, ignore=UNUSED)
    (root / "etc/nsswitch.conf").write_text("passwd: files unknown\nhosts: files dns\n")
    (root / "usr/lib/ssl").mkdir()
    (root / "usr/lib/ssl/cert.pem").symlink_to(CERTIFICATES)


def _libraries_for_wheels() -> list[Path]:
    """What a manylinux wheel may expect of the system, beyond what the interpreter needs."""
    system = Path("/lib", sysconfig.get_config_var("MULTIARCH"))
    names = ("libstdc++.so.6", "libgcc_s.so.1", "libpthread.so.0", "libdl.so.2", "librt.so.1", "libutil.so.1")
    return [system / name for name in names]


def _own_code() -> bytes:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as wheels:
        root = Path(folder)
        executor.build_root(root)
        tools.run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", wheels, cwd=REPOSITORY)
        tools.run(*PIP, "--target", root / PACKAGES, "--no-deps", "--no-index", *Path(wheels).iterdir())
        script = (root / PACKAGES / "bin/tiphys").rename(root / "usr/local/bin/tiphys")
        script.write_text(f"#!/{PYTHON}\n" + script.read_text().partition("\n")[2])
        return _finish(root)


def _finish(root: Path) -> bytes:
    """No process can write bytecode on a read-only root, so each would compile what it imports."""
    options = ["-q", "-j0", "--invalidation-mode", "unchecked-hash", "-s", root, "-p", "/"]
    tools.run(sys.executable, "-m", "compileall", *options, root / STDLIB)
    tools.run("chmod", "-R", "a+rX", root)
    return layers.folder_layer(root)


def _copy(file: Path, root: Path) -> None:
    target = root / file.relative_to("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, target)
