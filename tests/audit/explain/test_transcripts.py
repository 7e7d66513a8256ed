"""Each case in `transcripts/` is a title, a workflow, what the world does, and what `tiphys explain` then says.

    === title
    seed: one of tests/cluster/cases/seeds, or else a spec as in tests/engine/transcripts
    world: {node: script}
    unanswered: the stored kind of an operation, before whose result the log ends
    explain: [node, …]   # "" is the workflow, and the default
    ---
    the output

After a change of wording, run with TIPHYS_REWRITE=1 and review the diff.
"""

import os
from pathlib import Path

import pytest
import yaml

from tests.audit.explain.helpers import played, printed
from tests.engine.test_transcripts import CASE
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.events.operations import OperationDone

FOLDER = Path(__file__).with_name("transcripts")
SEEDS = Path(__file__).parents[2] / "cluster" / "cases" / "seeds"
CASES = {
    f"{path.stem}: {case['title']}": path for path in FOLDER.glob("*.txt") for case in CASE.finditer(path.read_text())
}

# What must be named for each of the Argo issues. A rewrite of the transcripts cannot lose these.
DECIDING = {
    "an exit hook's expression is false": 'false  workflow.status != "Succeeded"  (workflow.status = "Succeeded")',
    "a hook outlives the steps": 'true   workflow.status == "Running"  (workflow.status = "Running")',
    "a deleted pod is retried by an expression": 'true   lastRetry.status == "Error"  (lastRetry.status = "Error")',
    "both failure clauses hold": 'true   failure: status.status==failed  (status.status = "failed")',
    "an exit code is not on the list": 'false  asInt(lastRetry.exitCode) in [-1]  (lastRetry.exitCode = "2")',
}


def transcript(given: str) -> str:
    spec = yaml.safe_load(given)
    nodes, unanswered = spec.pop("explain", [""]), spec.pop("unanswered", None)
    if "seed" in spec:
        *_, workflow = yaml.safe_load_all((SEEDS / f"{spec['seed']}.yaml").read_text())
        annotations = workflow["metadata"].get("annotations", {})
        spec = workflow["spec"] | {"annotations": annotations, "world": spec.get("world", {})}
    log = played(spec).log
    if unanswered:
        asked = next(each.seq for each in log if to_plain(each.event).get("chore", {}).get("kind") == unanswered)
        log = log[: next(each.seq for each in log[asked:] if isinstance(each.event, OperationDone)) - 1]
    return "\n\n".join(f"$ tiphys explain w {node}".rstrip() + f"\n{printed(log, node)}" for node in nodes)


@pytest.mark.parametrize("name", sorted(CASES))
def test_transcript(name):
    text = CASES[name].read_text()
    (case,) = (case for case in CASE.finditer(text) if case["title"] == name.partition(": ")[2])
    if os.environ.get("TIPHYS_REWRITE"):
        rest = text[case.end() :]
        CASES[name].write_text(
            text[: case.start("then")] + transcript(case["given"]) + (f"\n\n{rest}" if rest else "\n")
        )
    else:
        assert transcript(case["given"]) == case["then"]


@pytest.mark.parametrize("title", DECIDING)
def test_an_argo_issue_is_explained_by_its_condition_and_values(title):
    (case,) = (case for case in CASE.finditer((FOLDER / "argo-issues.txt").read_text()) if case["title"] == title)
    without_a_node = transcript(case["given"]).split("\n\n$ ")[0]
    assert DECIDING[title] in without_a_node
