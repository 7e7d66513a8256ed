"""Getting a report to the controller: in the termination message, else in WorkflowTaskResults, else in the log.

`tiphys-exec report` writes a small one itself. For any other it becomes this program, with the report as its input:
`python3 -m tiphys.controller.executor.send_outputs CHUNK...`, the chunks being the route in JSON.
"""

import contextlib
import json
import os
import signal
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from tiphys.controller.executor.report import MAX_MESSAGE_BYTES, Route

if TYPE_CHECKING:
    from tiphys.controller.executor.encryption import Receipt


def send_report(report: bytes, route: Route) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A stopped step has its grace period for this.
    if len(report) <= route["sure_bytes"] and _write_termination_message(report, route):
        return
    from tiphys.controller.executor import encryption  # Small reports do not pay for the cipher.

    receipt, ciphertext = encryption.encrypt(report)
    receipt = _create_results(receipt, encryption.result_texts(ciphertext), route)
    if receipt.in_log:
        _print(encryption.log_lines(receipt, ciphertext))
    # The kubelet cuts a message at its end. Where it does not, the controller need fetch nothing.
    line = str(receipt).encode()
    message = line + report if len(line) + len(report) <= MAX_MESSAGE_BYTES else line
    if not _write_termination_message(message, route):
        _print([f"{encryption.NO_RECEIPT}\n".encode()])  # Never the key, which a log shipper would copy.


def _create_results(receipt: "Receipt", texts: list[memoryview], route: Route) -> "Receipt":
    from tiphys.controller.executor.task_results import NotCreated, TaskResults

    created = 0
    try:
        results = TaskResults(route["credentials"], route["result_metadata"])
        for text in texts:
            results.create(receipt.result_name(created), str(text, "ascii"))
            created += 1
    except NotCreated as error:
        _print([f"tiphys: the outputs follow, encrypted, as no WorkflowTaskResult was made: {error}\n".encode()])
        return receipt._replace(results=created + 1 if error.may_exist else created)
    return receipt._replace(in_log=False, results=created)


def _print(lines: Iterable[bytes]) -> None:
    for line in lines:
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()


def _write_termination_message(message: bytes, route: Route) -> bool:
    """The kubelet mounts this file, so where it is missing nobody would read it."""
    with contextlib.suppress(OSError), Path(route["message"]).open("r+b") as file:
        file.write(message)
        file.truncate()
        return True
    return False


if __name__ == "__main__":
    stdin_report = sys.stdin.buffer.read()
    os.close(sys.stdin.fileno())  # It is a file in memory.
    send_report(stdin_report, json.loads(unquote("".join(sys.argv[1:]))))
