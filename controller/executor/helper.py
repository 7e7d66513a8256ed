"""The program of the containers that load, save and delete artifacts, or run an `http` or `data` template.

`python3 -m tiphys.controller.executor.helper MODE CHUNK...`, the chunks being a JSON plan.

load    `init`: fetches the input artifacts, then becomes `tiphys-exec install`.
save    `wait`: has `tiphys-exec report` wait for the step, saves its artifacts, and adds them to the report.
task    `main` of an `http` or `data` template, or of `manifestFrom`.
delete  `main` of an artifactGC pod.
"""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from tiphys.controller.executor.artifacts import transfer
from tiphys.controller.executor.artifacts.errors import ArtifactNotFound, TransferError
from tiphys.controller.executor.artifacts.streaming.concurrency import ArtifactTransfers
from tiphys.controller.executor.paths import SECRETS_DIR, TERMINATION_LOG
from tiphys.controller.executor.report import MAX_TOTAL_OUTPUT_BYTES, Record, Route, report_of
from tiphys.controller.executor.send_outputs import send_report
from tiphys.controller.executor.spool import spooled_tar
from tiphys.controller.model.artifacts import place_of

EXIT_EXECUTOR = 64

Plan = dict[str, Any]


class Helper(NamedTuple):
    """Carries out one plan. A failure becomes the termination message and exit code 64, as with Argo's executor."""

    secrets: Path = Path(SECRETS_DIR)
    message: Path = Path(TERMINATION_LOG)

    def main(self, mode: str, *chunks: str) -> int:
        signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))  # Process 1 would ignore it.
        modes = {"load": self._load, "save": self._save, "task": self._task, "delete": self._delete}
        try:
            modes[mode](json.loads(unquote("".join(chunks))))
        except TransferError as error:
            print(f"tiphys: {error}", file=sys.stderr)
            self._write_termination_message(str(error)[:1000])
            return EXIT_EXECUTOR
        return 0

    def _load(self, plan: Plan) -> None:
        transfers = ArtifactTransfers()
        loads = [transfers.start(each["path"], functools.partial(self._load_input, each)) for each in plan["inputs"]]
        try:
            for each in loads:
                each.result()
        finally:
            transfers.abandon()
        if install := plan["install"]:
            os.execv(install[0], install)

    def _load_input(self, given: Plan) -> None:
        artifact = given["artifact"]
        try:
            transfer.load(artifact, Path(given["path"]), self._secret)
        except TransferError as error:
            if not (isinstance(error, ArtifactNotFound) and artifact.get("optional")):
                raise TransferError(f"artifact {artifact['name']} failed to load: {error}") from error

    def _save(self, plan: Plan) -> None:
        outputs = plan["outputs"]
        transfers = ArtifactTransfers()
        wrapper_ended = threading.Event()

        def start(spooled: bool) -> dict[int, Future[list[Record]]]:
            return {
                index: transfers.start(place_of(each["artifact"]), functools.partial(self._saved, each, wrapper_ended))
                for index, each in enumerate(outputs)
                if ("spool" in each) == spooled
            }

        with subprocess.Popen(plan["report"], stdout=subprocess.PIPE, text=True) as reporter:
            assert reporter.stdout
            # The outputs of a stopped step are still saved, for as long as its grace period allows.
            signal.signal(signal.SIGTERM, lambda *_: reporter.terminate())
            if has_spool := any("spool" in each for each in outputs):
                reporter.stdout.readline()
            command_ended = time.monotonic()
            saving = start(spooled=True)
            wrapper_report = reporter.stdout.read()
        has_held_main = has_spool and time.monotonic() - command_ended >= 1
        wrapper_ended.set()
        saving |= start(spooled=False)
        records = [record for index in sorted(saving) for record in saving[index].result()]
        if has_held_main:
            records.append(("saving", str(round(time.monotonic() - command_ended))))
        self._report(records, plan, wrapper_report)

    def _saved(self, output: Plan, wrapper_ended: threading.Event) -> list[Record]:
        artifact = output["artifact"]
        try:
            if "spool" in output:
                with spooled_tar(
                    Path(output["within"]), output["spool"], artifact.get("path", ""), wrapper_ended
                ) as tar:
                    transfer.save_tar(artifact, tar, self._secret)
            else:
                transfer.save(artifact, _source_of(output), self._secret)
        except (TransferError, OSError) as error:
            is_excused = isinstance(error, ArtifactNotFound) and artifact.get("optional")
            return [] if is_excused else [("unsaved", artifact["name"], str(error))]
        return [("saved", artifact["name"])]

    def _task(self, plan: Plan) -> None:
        from tiphys.controller.model.pods import MAX_OUTPUT_BYTES  # The other modes start sooner without the model.

        records: list[Record] = []
        if "request" in plan:
            status, headers, text = transfer.request(plan["request"], self._secret, MAX_OUTPUT_BYTES)
            records.append(("status", str(status)))
            records += [("header", name, value) for name, values in headers.items() for value in values]
        elif "listing" in plan:
            text = json.dumps(transfer.keys(plan["listing"], self._secret))
            if len(text) > MAX_TOTAL_OUTPUT_BYTES:
                raise TransferError(f"the list of artifact paths is larger than {MAX_TOTAL_OUTPUT_BYTES} bytes")
        else:
            text = transfer.text_of(plan["content"], self._secret, MAX_OUTPUT_BYTES)
        self._report([*records, ("stdout", text)], plan)

    def _delete(self, plan: Plan) -> None:
        problems = []
        for artifact in plan["artifacts"]:
            try:
                transfer.delete(artifact, self._secret)
            except TransferError as error:
                problems.append(f"artifact {artifact['name']}: {error}")
        if problems:
            raise TransferError("; ".join(problems))

    def _secret(self, name: str, key: str) -> bytes:
        try:
            return (self.secrets / name / key).read_bytes()
        except FileNotFoundError as error:
            raise TransferError("it does not exist") from error

    def _report(self, records: list[Record], plan: Plan, wrapper_report: str = "") -> None:
        # A pod that was Pending at an upgrade may run this image with a plan that has only the size.
        route = Route(
            message=plan.get("message", str(self.message)),
            sure_bytes=plan["sure_bytes"],
            credentials=plan.get("credentials", []),
            result_metadata=plan.get("result_metadata", {}),
        )
        send_report(report_of(records, wrapper_report).encode(), route)

    def _write_termination_message(self, message: str) -> None:
        with contextlib.suppress(OSError):  # A patch may have moved it.
            self.message.write_text(message, errors="replace")


def _source_of(output: Plan) -> Path:
    """The step made these files, so a link among them must not lead to what only this container has."""
    within = Path(output["within"]).resolve()

    def inside(path: str) -> Path:
        if not (found := Path(os.path.realpath(within / path))).is_relative_to(within):
            failure = TransferError if os.path.lexists(found) else ArtifactNotFound
            raise failure(f"{output['artifact'].get('path', path)} is a link that leads out of its volume")
        return found

    if "error" in output and (note := inside(output["error"])).is_file():
        raise TransferError(note.read_text(errors="replace"))
    return inside(output["path"])


if __name__ == "__main__":
    if sys.argv[1] == "load":
        os.umask(0)  # As in Argo, so that a step of any user can write to its inputs.
    code = Helper().main(*sys.argv[1:])
    sys.stderr.flush()
    os._exit(code)  # Without the time that it takes to unload the libraries.
