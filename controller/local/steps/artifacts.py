"""Running artifact_process.py for a step, and reading its reply."""

import sys
from collections import deque

import anyio
import msgspec

from tiphys.controller.local.processes.process import Process, ProcessTracker, private_folder, run_process
from tiphys.controller.local.steps import artifact_process
from tiphys.controller.model.pods import CollectedOutputs


async def run_transfers(
    request: artifact_process.TransferRequest, processes: ProcessTracker, ending: anyio.Event
) -> CollectedOutputs:
    """If it fails as a whole, `lost` says why."""
    if request == artifact_process.TransferRequest():
        return CollectedOutputs()
    with private_folder(processes) as private:
        request_file = private / "request"
        response_file = private / "response"
        request_file.write_bytes(msgspec.json.encode(request))
        arguments = [sys.executable, "-P", "-m", artifact_process.__name__, str(request_file), str(response_file)]
        last_line = deque[str](maxlen=1)
        process = Process(arguments, private, {"TMPDIR": str(private)}, show=last_line.extend)
        code, _ = await run_process(process, processes, ending)
        if code:
            return CollectedOutputs(lost=" ".join([f"it was cut short, with exit code {code}", *last_line]))
        return msgspec.json.decode(response_file.read_bytes(), type=CollectedOutputs)
