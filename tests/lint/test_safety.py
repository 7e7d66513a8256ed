"""Whatever is done to a workflow, the checks survive it, and the engine survives whatever they let through."""

import copy
import random
from pathlib import Path

import pytest

from tests.lint.specs import workflow
from tiphys.controller.documents.yaml_files import read_documents
from tiphys.controller.engine.spec.compiled import CompiledSpec
from tiphys.controller.lint.check import check_workflow
from tiphys.controller.model.events.values import Settings

ROOT = Path(__file__).parents[2]
SAMPLES = {
    path.stem: document.body
    for path in sorted([*ROOT.glob("examples/*.yaml"), *ROOT.glob("tests/cluster/cases/*/*.yaml")])
    for document in read_documents(path.read_bytes(), path.name)
    if document.body.get("kind") == "Workflow"
}
ODD_VALUES = [
    None,
    "",
    " ",
    "{{",
    "{{=}}",
    "{{steps.}}",
    "a b",
    "²",
    -1,
    0.5,
    True,
    [],
    [None],
    [[]],
    [{}],
    {},
    {"a": 1},
]


def errors(document):
    return [each for each in check_workflow(document, Settings()) if each.severity == "error"]


def slots(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


def mutated(chance):
    document = copy.deepcopy(chance.choice(list(SAMPLES.values())))
    places = list(slots(document["spec"]))
    (holder, key), (other, other_key) = chance.choices(places, k=2)
    if isinstance(holder, dict) and isinstance(other, dict) and chance.random() < 0.3:
        key = other_key
    holder[key] = copy.deepcopy(chance.choice([other[other_key], chance.choice(ODD_VALUES)]))
    return document


@pytest.mark.parametrize("name", SAMPLES)
def test_the_projects_own_workflows_are_valid(name):
    assert [each for each in errors(SAMPLES[name]) if each.where[-1] != "synchronization"] == []


def test_mutated_workflows():
    chance, admitted = random.Random(1), 0
    for _ in range(1500):
        document = mutated(chance)
        found = errors(document)
        assert all(each.rule != "internal-error" and each.fix for each in found), document
        if not found:
            admitted += 1
            for routine in CompiledSpec(document["spec"]).compiled_templates.values():
                assert routine.template.node_type
                assert not routine.template.dag or len(routine.graph.order) == len(routine.steps)
    assert admitted > 100


def test_a_long_chain_of_tasks_and_of_templates():
    document, count = workflow(spec="retryStrategy: {limit: 1}"), 2000
    reads = {"parameters": [{"name": "word", "value": "{{tasks.t0.id}}"}]}
    tasks = [{"name": f"t{n + 1}", "template": "leaf", "depends": f"t{n}", "arguments": reads} for n in range(count)]
    nested = [{"name": f"n{n}", "steps": [[{"name": "a", "template": f"n{n + 1}"}]]} for n in range(count)]
    document["spec"]["templates"][:1] = [
        {"name": "main", "dag": {"tasks": [{"name": "t0", "template": "n0"}, *tasks]}},
        *nested,
        {"name": f"n{count}", "suspend": {}},
    ]
    assert errors(document) == []
