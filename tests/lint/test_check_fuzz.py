"""Whatever is done to a workflow, the checks survive it, and the engine survives whatever they let through."""

import copy
import random
from pathlib import Path

import pytest

from tests.engine.simulator import play
from tests.lint.specs import workflow
from tiphys.controller.documents.yaml_files import read_documents
from tiphys.controller.engine.spec.compiled import CompiledSpec
from tiphys.controller.lint.check import check_workflow
from tiphys.controller.model.events.values import Settings
from tiphys.controller.service.admission import admission

METADATA = {"uid": "uid-of-w", "namespace": "ns", "name": "w", "creationTimestamp": "2024-01-01T00:00:00Z"}
ROOT = Path(__file__).parents[2]
SAMPLES = {
    path.stem: document.body
    for path in sorted([*ROOT.glob("examples/*.yaml"), *ROOT.glob("tests/cluster/cases/*/*.yaml")])
    for document in read_documents(path.read_bytes(), path.name)
    if document.body.get("kind") == "Workflow" and path.stem != "stray-field"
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


def fields_in(value):
    """Every field and item at any depth, as its parent and its key."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from fields_in(value[key])


def mutated(rng):
    document = copy.deepcopy(rng.choice(list(SAMPLES.values())))
    fields = list(fields_in(document["spec"]))
    (parent, key), (other, other_key) = rng.choices(fields, k=2)
    if isinstance(parent, dict) and isinstance(other, dict) and rng.random() < 0.3:
        key = other_key
    parent[key] = copy.deepcopy(rng.choice([other[other_key], rng.choice(ODD_VALUES)]))
    return document


@pytest.mark.parametrize("name", SAMPLES)
def test_the_projects_own_workflows_are_valid(name):
    assert [each for each in errors(SAMPLES[name]) if each.where[-1] != "synchronization"] == []


def test_mutated_workflows():
    rng, admitted = random.Random(1), 0
    for _ in range(1500):
        document = mutated(rng)
        found = errors(document)
        assert all(each.rule != "internal-error" and each.fix for each in found), document
        if not found:
            admitted += 1
            for compiled in CompiledSpec(document["spec"]).compiled_templates.values():
                assert compiled.template.node_type
                assert not compiled.template.dag or len(compiled.graph.order) == len(compiled.steps)
    assert admitted > 100


def test_the_engine_runs_whatever_is_admitted_despite_an_error():
    rng, ran = random.Random(2), 0
    for _ in range(1500):
        document = mutated(rng) | {"metadata": METADATA}
        admitted = admission(document, Settings())
        if not admitted.errors and errors(document):
            ran += 1
            assert "internal error" not in play(admitted, {}).state.message, document
    assert ran > 100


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
