"""A private PostgreSQL server, from Debian's package."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from tests.harness.processes import free_port

USER = "tiphys"
START_SECONDS = 60


def program(name: str) -> Path:
    """Debian keeps the server's programs off the PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    if not (initdb := found[-1] if found else shutil.which("initdb")):
        raise RuntimeError("these tests need a PostgreSQL server's programs: apt-get install postgresql")
    return Path(initdb).resolve().with_name(name)


class Postgres:
    """`USER` is its superuser, and needs no password. Any other role does."""

    def __init__(self, fsync: bool = False, **settings: object) -> None:
        self.port = free_port()
        self._settings = {"fsync": fsync, "shared_buffers": "128MB" if fsync else "32MB", **settings}
        self._numbers = itertools.count(1)
        self._server: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "Postgres":
        initdb = program("initdb")
        # Not under pytest's folder, which another user cannot enter, and whose path is too long for a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="tiphys-postgres-", dir="/tmp"))
        self.data, self.output = self.folder / "data", self.folder / "output"
        try:
            if owner := _owner():
                os.chown(self.folder, owner["user"], owner["group"])
            options = ["--username", USER, "--auth", "trust", "--encoding", "UTF8", "--no-locale", "--no-sync"]
            subprocess.run([initdb, *options, self.data], check=True, stdout=subprocess.DEVNULL, cwd="/", **owner)
            rules = [f"local all {USER} trust", f"host all {USER} 127.0.0.1/32 trust"]
            rules += ["local all all scram-sha-256", "host all all all scram-sha-256"]
            (self.data / "pg_hba.conf").write_text("\n".join(rules))
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(immediate=True)
        shutil.rmtree(self.folder)

    @property
    def pid(self) -> int:
        return self._server.pid

    def start(self) -> None:
        """On the same port each time. It returns once the server takes connections."""
        settings = {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": self.folder}
        options = [f"--{name}={value}" for name, value in (settings | self._settings).items()]
        with self.output.open("a") as output:
            command = [program("postgres"), "-D", self.data, *options]
            self._server = subprocess.Popen(command, stdout=output, stderr=output, cwd="/", **_owner())
        deadline = time.monotonic() + START_SECONDS
        while not self._is_ready():
            if self._server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"PostgreSQL did not start:\n{self.output.read_text()[-2000:]}")
            time.sleep(0.01)

    def stop(self, immediate: bool = False) -> None:
        """An `immediate` stop is a crash: the next start recovers from the write-ahead log."""
        if self._server:
            self._server.send_signal(signal.SIGQUIT if immediate else signal.SIGINT)
            self._server.wait(START_SECONDS)
            self._server = None

    def new_database(self, socket: bool = False, options: str = "") -> str:
        name = f"log{next(self._numbers)}"
        self.sql(self.url("postgres"), f"CREATE DATABASE {name} {options}")
        return self.url(name, socket)

    def url(self, database: str, socket: bool = False) -> str:
        """The Unix `socket` can be reached from another network namespace too."""
        if socket:
            return f"postgresql://{USER}@/{database}?host={self.folder}&port={self.port}"
        return f"postgresql://{USER}@127.0.0.1:{self.port}/{database}"

    def socket_url(self, url: str) -> str:
        return self.url(url.rpartition("/")[2], socket=True)

    def sql(self, url: str, script: str) -> str:
        """What psql prints: a line for each row, with | between the columns."""
        command = [program("psql"), "--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "-vON_ERROR_STOP=1", url]
        done = subprocess.run(command, input=script, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout.strip()

    def _is_ready(self) -> bool:
        try:
            lines = (self.data / "postmaster.pid").read_text().split("\n")
        except FileNotFoundError:
            return False
        return len(lines) > 7 and lines[0] == str(self.pid) and lines[7].strip() in ("ready", "standby")


def _owner() -> dict[str, Any]:
    """The server refuses to run as root."""
    if os.geteuid():
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
