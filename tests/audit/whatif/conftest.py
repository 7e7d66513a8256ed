import asyncio
import itertools
import json
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from tests.engine.simulator import admitted, play
from tests.store.logs import open_reader, open_writer
from tiphys.controller.audit.history import history_of
from tiphys.controller.cli.main import main
from tiphys.controller.model.names import API_VERSION, CONTROLLER_ORIGIN
from tiphys.controller.model.state.fold import fold
from tiphys.controller.service.workers.journal import Journal
from tiphys.store.records import Stream

SEEDS = Path(__file__).parents[2] / "cluster/cases/seeds"


def seed(name):
    documents = yaml.safe_load_all((SEEDS / f"{name}.yaml").read_text())
    return next(document["spec"] for document in documents if document["kind"] == "Workflow")


class Bench:
    """The commands, over a log that the engine's own simulator wrote."""

    def __init__(self, folder):
        self.folder, self.log, self._numbers = folder, folder / "log.db", itertools.count()

    def record(self, spec, world=None, **admission):
        run = play(admitted(spec, **admission), world or {})
        self.store(run.log)
        return run

    def store(self, entries, origin=CONTROLLER_ORIGIN):
        async def write_and_read():
            workflow, state = entries[0].event, fold(entries)
            async with open_writer(self.log) as writer:
                stream = Stream(workflow.uid, origin, workflow.namespace, workflow.name)
                await Journal(writer, stream, 0).append(entries, state)
            async with open_reader(self.log) as reader:
                return await history_of(reader, await reader.stream(workflow.uid))

        return asyncio.run(write_and_read())

    def file(self, spec, kind="Workflow", stock=True, **metadata):
        path = self.folder / f"{next(self._numbers)}.yaml"
        spec = admitted(spec).spec if stock else spec
        document = {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata or {"name": "w"}, "spec": spec}
        path.write_text(json.dumps(document))
        return str(path)

    def __call__(self, *arguments):
        return CliRunner().invoke(main, arguments, env={"TIPHYS_LOG": str(self.log)}, catch_exceptions=False)

    def what_if(self, spec, *assumptions, **metadata):
        return self._answer("what-if", "w", "--spec", self.file(spec, **metadata), assumptions=assumptions)

    def simulate(self, spec, *assumptions):
        return self._answer("simulate", self.file(spec), assumptions=assumptions)[0]

    def _answer(self, *arguments, assumptions):
        result = self(*arguments, "-o", "json", *(f"--assume={each}" for each in assumptions))
        assert result.stdout, result.stderr
        return json.loads(result.stdout)


def nodes(answer):
    return {node["name"]: node for node in answer["status"]["nodes"].values()}


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
