"""The program of the containers that load, save and delete artifacts, or run an `http` or `data` template.

`python3 -m tiphys.controller.executor.helper MODE CHUNK...`, the chunks being a JSON plan.

load    `init`: fetches the input artifacts, then becomes `tiphys-exec install`.
save    `wait`: has `tiphys-exec report` wait for the step, then saves its artifacts and adds them to the report.
task    `main` of an `http` or `data` template, or of `manifestFrom`.
delete  `main` of an artifactGC pod.
"""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from tiphys.controller.executor import protocol
from tiphys.controller.executor.artifacts import transfer
from tiphys.controller.executor.artifacts.errors import ArtifactNotFound, TransferError
from tiphys.controller.executor.protocol import Record
from tiphys.controller.executor.send_outputs import send_report
from tiphys.controller.model.pods import MAX_OUTPUT_BYTES

EXIT_EXECUTOR = 64

Plan = dict[str, Any]


@dataclass(frozen=True)
class Helper:
    """Carries out one plan. A failure becomes the termination message and exit code 64, as with Argo's executor."""

    secrets: Path = Path(protocol.SECRETS_DIR)
    message: Path = Path(protocol.TERMINATION_LOG)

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
        for each in plan["inputs"]:
            artifact = each["artifact"]
            try:
                transfer.load(artifact, Path(each["path"]), self._secret)
            except TransferError as error:
                if not (isinstance(error, ArtifactNotFound) and artifact.get("optional")):
                    raise TransferError(f"artifact {artifact['name']} failed to load: {error}") from error
        if install := plan["install"]:
            os.execv(install[0], install)

    def _save(self, plan: Plan) -> None:
        with subprocess.Popen(plan["report"], stdout=subprocess.PIPE, text=True) as reporter:
            # The outputs of a stopped step are still saved, for as long as its grace period allows.
            signal.signal(signal.SIGTERM, lambda *_: reporter.terminate())
            wrapper_report, _ = reporter.communicate()
        self._report([record for each in plan["outputs"] for record in self._save_output(each)], plan, wrapper_report)

    def _save_output(self, output: Plan) -> Iterator[Record]:
        artifact = output["artifact"]
        try:
            source, modes = _source_of(output)
            transfer.save(artifact, source, self._secret, modes)
        except (TransferError, OSError) as error:
            if not (isinstance(error, ArtifactNotFound) and artifact.get("optional")):
                yield "unsaved", artifact["name"], str(error)
        else:
            yield "saved", artifact["name"]

    def _task(self, plan: Plan) -> None:
        records: list[Record] = []
        if "request" in plan:
            status, headers, text = transfer.request(plan["request"], self._secret)
            records.append(("status", str(status)))
            records += [("header", name, value) for name, values in headers.items() for value in values]
        elif "listing" in plan:
            text = json.dumps(transfer.keys(plan["listing"], self._secret))
            if len(text) > protocol.MAX_TOTAL_OUTPUT_BYTES:
                raise TransferError(
                    f"the list of artifact paths is larger than {protocol.MAX_TOTAL_OUTPUT_BYTES} bytes"
                )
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
        route = protocol.Route(
            message=plan.get("message", str(self.message)),
            sure_bytes=plan["sure_bytes"],
            credentials=plan.get("credentials", []),
            result_metadata=plan.get("result_metadata", {}),
        )
        send_report(protocol.report_of(records, wrapper_report).encode(), route)

    def _write_termination_message(self, message: str) -> None:
        with contextlib.suppress(OSError):  # A patch may have moved it.
            self.message.write_text(message, errors="replace")


def _source_of(output: Plan) -> tuple[Path, dict[Path, int]]:
    """An output's path, and the modes that its entries had before the wrapper made them readable to this container.

    The step made these files, so a link among them must not lead to what only this container has.
    """
    within = Path(output["within"]).resolve()

    def inside(path: str) -> Path:
        if not (found := Path(os.path.realpath(within / path))).is_relative_to(within):
            failure = TransferError if os.path.lexists(found) else ArtifactNotFound
            raise failure(f"{output['artifact'].get('path', path)} is a link that leads out of its volume")
        return found

    if "error" in output and (note := inside(output["error"])).is_file():
        raise TransferError(note.read_text(errors="replace"))
    source = inside(output["path"])
    listed = b""
    if "modes" in output and (note := inside(output["modes"])).is_file():
        listed = note.read_bytes()
    entries = re.findall(rb"([0-7]{1,3}) ([^\0]+)\0", listed)
    return source, {source.parent / os.fsdecode(path): int(mode, 8) for mode, path in entries}


if __name__ == "__main__":
    if sys.argv[1] == "load":
        os.umask(0)  # As in Argo, so that a step of any user can write to its inputs.
    sys.exit(Helper().main(*sys.argv[1:]))
