"""Running a command inside the test's process, which is far quicker than starting one."""

import json
from concurrent.futures import ThreadPoolExecutor

from click.testing import CliRunner

from tiphys.controller.cli.main import main
from tiphys.store.address import PostgresUrl


def invoke(log, *arguments):
    line = [*map(str, arguments), "--log", log.url if isinstance(log, PostgresUrl) else str(log)]
    with ThreadPoolExecutor(1) as thread:  # The command has an event loop of its own, and so may the test.
        return thread.submit(CliRunner().invoke, main, line, catch_exceptions=False).result()


def answer(log, *arguments):
    result = invoke(log, *arguments, "-o", "json")
    assert result.stdout, result.stderr
    return json.loads(result.stdout)
