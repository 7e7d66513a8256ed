"""Having the mover do something."""

import contextlib
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import anyio
import msgspec

from tiphys.controller.local.context import Machine
from tiphys.controller.local.processes import clean_up
from tiphys.controller.local.processes.process import Process, run_process
from tiphys.controller.local.steps import artifact_process
from tiphys.controller.model.pods import CollectedOutputs


@contextlib.contextmanager
def private_folder(machine: Machine) -> Iterator[Path]:
    folder = tempfile.mkdtemp(prefix="tiphys-step-")
    with machine.guardian.afterwards(clean_up.remove, folder):
        yield Path(folder)


async def move(moves: artifact_process.Moves, machine: Machine, ending: anyio.Event) -> CollectedOutputs:
    """If it fails as a whole, `lost` says why."""
    if moves == artifact_process.Moves():
        return CollectedOutputs()
    with private_folder(machine) as private:
        question, answer, said = private / "question", private / "answer", deque[str](maxlen=1)
        question.write_bytes(msgspec.json.encode(moves))
        arguments = [sys.executable, "-P", "-m", artifact_process.__name__, str(question), str(answer)]
        code, _ = await run_process(Process(arguments, private, {"TMPDIR": str(private)}, said.extend), machine, ending)
        if code:
            return CollectedOutputs(lost=" ".join([f"it was cut short, with exit code {code}", *said]))
        return msgspec.json.decode(answer.read_bytes(), type=CollectedOutputs)
