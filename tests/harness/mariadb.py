"""A private MariaDB server, from Debian's package."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from tests.harness.processes import free_port

START_SECONDS = 60
_SMALL = ["--no-defaults", "--innodb-buffer-pool-size=32M", "--innodb-log-file-size=16M", "--skip-name-resolve"]


def program(name: str) -> str:
    if not (found := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")):
        raise RuntimeError("these tests need a MariaDB server's programs: apt-get install mariadb-server")
    return found


class MariaDb:
    """Its `root` needs no password on its socket."""

    def __init__(self) -> None:
        self.port = free_port()
        self._server: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "MariaDb":
        self.folder = Path(tempfile.mkdtemp(prefix="tiphys-mariadb-", dir="/tmp"))  # A socket's path must be short.
        self.socket, self.output = self.folder / "socket", self.folder / "output"
        self._options = [*_SMALL, f"--datadir={self.folder}/data", *([] if os.geteuid() else ["--user=root"])]
        try:
            install = [program("mariadb-install-db"), *self._options, "--auth-root-authentication-method=normal"]
            subprocess.run([*install, "--skip-test-db"], check=True, capture_output=True)
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(immediate=True)
        shutil.rmtree(self.folder)

    def start(self) -> None:
        """On the same port each time. It returns once the server takes connections."""
        address = [f"--port={self.port}", "--bind-address=127.0.0.1", f"--socket={self.socket}"]
        with self.output.open("a") as output:
            command = [program("mariadbd"), *self._options, *address, "--character-set-server=utf8mb4"]
            self._server = subprocess.Popen(command, stdout=output, stderr=output)
        deadline = time.monotonic() + START_SECONDS
        while self._client("", "SELECT 1").returncode:
            if self._server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"MariaDB did not start:\n{self.output.read_text()[-2000:]}")
            time.sleep(0.1)

    def stop(self, immediate: bool = False) -> None:
        """An `immediate` stop is a crash."""
        if self._server:
            (self._server.kill if immediate else self._server.terminate)()
            self._server.wait(START_SECONDS)
            self._server = None

    def sql(self, database: str, script: str) -> str:
        """A line for each row, with | between the columns."""
        if (done := self._client(database, script)).returncode:
            raise RuntimeError(done.stderr)
        return done.stdout.strip().replace("\t", "|")

    def _client(self, database: str, script: str) -> subprocess.CompletedProcess[str]:
        options = ["--no-defaults", f"--socket={self.socket}", "--user=root", "--batch", "--raw", "--skip-column-names"]
        command = [program("mariadb"), *options, "--default-character-set=utf8mb4", *filter(None, [database])]
        return subprocess.run(command, input=script, capture_output=True, text=True)
