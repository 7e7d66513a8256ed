import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.audit.logs import record, story
from tests.cli.invoking import invoke


class Tiphys:
    """The real command, in a folder and with a log of its own."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.log = folder, folder / "log.db"
        self.environment = os.environ | {"TIPHYS_LOG": str(self.log), "PYTHONUTF8": "1"}
        self.started: list[subprocess.Popen] = []
        self._numbers = itertools.count()

    def file(self, *documents: dict) -> str:
        path = self.folder / f"workflow-{next(self._numbers)}.yaml"
        path.write_text("\n---\n".join(map(json.dumps, documents)))
        return path.name

    def start(self, *arguments: object, **options) -> subprocess.Popen:
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [Path(sys.executable).with_name("tiphys"), *map(str, arguments)]
        process = subprocess.Popen(command, cwd=self.folder, env=self.environment, text=True, **pipes | options)
        self.started.append(process)
        return process

    def __call__(self, *arguments: object, input: str = "", **options) -> subprocess.CompletedProcess:
        process = self.start(*arguments, **options)
        out, err = process.communicate(input if process.stdin else None, timeout=60)
        assert "Traceback" not in err
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def json(self, *arguments: object):
        return json.loads(self(*arguments, "-o", "json").stdout)


@pytest.fixture
def tiphys(tmp_path):
    tiphys = Tiphys(tmp_path)
    yield tiphys
    for process in tiphys.started:
        with process:
            process.kill()


@pytest.fixture
async def log(tiphys):
    """The log of the `tiphys` fixture, with one failed workflow named `job`."""
    await record(tiphys.log, story("uid-1"))
    return tiphys.log


@pytest.fixture
def read(log):
    return lambda *arguments: invoke(log, *arguments)
