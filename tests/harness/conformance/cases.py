"""Finding and reading cases: NAME.yaml beside NAME.expect.yaml."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.harness.api import Object, documents
from tests.harness.cluster import REPOSITORY

CASES = REPOSITORY / "tests/cluster/cases"
SETTINGS = CASES / "settings.yaml"


@dataclass(frozen=True)
class Case:
    file: Path
    expectation: Object

    @property
    def name(self) -> str:
        return f"{self.file.parent.name}/{self.file.stem}"

    def objects(self) -> tuple[list[Object], Object]:
        """What must exist first, and the Workflow, under a name that expectations can spell out."""
        files = [*(self.file.parent / name for name in self.expectation.get("needs", [])), self.file]
        found = [doc for file in files for doc in documents(file)]
        workflow = [doc for doc in found if doc["kind"] == "Workflow"][-1]
        metadata = workflow["metadata"]
        metadata.setdefault("name", metadata.pop("generateName", "") + "x")
        return [doc for doc in found if doc["kind"] != "Workflow"], workflow


def find_cases(places: Iterable[Path]) -> list[Case]:
    files = [file for place in places for file in (sorted(place.rglob("*.yaml")) if place.is_dir() else [place])]
    expectations = {file: file.with_suffix(".expect.yaml") for file in files}
    return [Case(file, yaml.safe_load(beside.read_text())) for file, beside in expectations.items() if beside.exists()]
