"""Running a workflow inside the test's own process."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from tiphys.controller.documents.yaml_files import read_documents
from tiphys.controller.local.run import start_run
from tiphys.controller.local.submission import admit_documents, split_documents
from tiphys.controller.model.phases import NodeType
from tiphys.controller.model.state.workflow import Node, State
from tiphys.store import open_log


@dataclass
class Outcome:
    folder: Path
    state: State | None = None
    lines: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def changed(self, workflow) -> None:
        pass

    def output(self, effect_request, lines) -> None:
        self.lines += lines

    def notice(self, text) -> None:
        self.notices.append(text)

    @property
    def pods(self) -> list[Node]:
        return [node for node in self.state.nodes.values() if node.type is NodeType.POD]

    @property
    def stored(self) -> list[str]:
        return sorted(path.name for path in self.folder.rglob("*") if path.is_file())

    @property
    def verdict(self) -> tuple[str, str]:
        return self.state.phase, self.state.message


async def run_locally(log: Path, document: dict, max_processes: int = 8, *, beside: tuple[dict, ...] = ()) -> Outcome:
    documents = read_documents("\n---\n".join(map(json.dumps, (document, *beside))).encode(), "test")
    outcome, folder = Outcome(log.with_suffix(".artifacts")), log.with_suffix(".artifacts")
    [admitted] = admit_documents(documents, {}, 0, folder)
    assert not admitted.errors
    with anyio.fail_after(60):
        async with start_run(
            open_log(log), [admitted], outcome, split_documents(documents)[0], folder, max_processes
        ) as run:
            await run.finish()
    outcome.state = run.workers[0].state
    return outcome


def is_running(pid: int | str) -> bool:
    try:
        os.kill(int(pid), 0)
        return not Path("/proc").exists() or ") Z " not in Path(f"/proc/{int(pid)}/stat").read_text()
    except (ProcessLookupError, FileNotFoundError):
        return False
