"""The tester's own judgement, which needs neither Argo nor a cluster."""

import copy
import importlib
import json
import re
from pathlib import Path

import pytest

from tests.engine.simulator import admitted, play
from tests.harness.differential import accepted
from tests.harness.differential.comparison import judge
from tests.harness.differential.facts import facts_of
from tests.harness.differential.generator.workflows import generate
from tests.harness.differential.planted import PLANTED
from tests.harness.differential.runs import Run
from tests.harness.differential.shrink import shrink
from tiphys.controller.model.events.codec import to_plain
from tiphys.controller.model.status.workflow import status_of

COMPATIBILITY = Path(__file__).parents[3] / "docs/reference/compatibility.md"
CHAIN = """
templates:
- name: main
  steps:
  - [{name: a, template: save}]
  - [{name: b, template: echo, arguments: {parameters: [{name: text, value: "{{steps.a.id}} {{workflow.name}}"}]}}]
"""


def run_of(name, world=None, spec=CHAIN):
    status = to_plain(status_of(play(admitted(spec, name), world or {}).state))
    return Run({"metadata": {"name": name, "namespace": "ns"}, "status": status})


def node_in(run, display_name):
    return next(node for node in run.workflow["status"]["nodes"].values() if node["displayName"] == display_name)


def unlisted(argo, tiphys):
    return [each.kind for each in judge({}, facts_of(argo), facts_of(tiphys)).unlisted]


def test_runs_under_two_names_are_alike():
    assert unlisted(run_of("w100"), run_of("w200")) == []


def test_a_value_or_a_verdict_that_differs_is_unlisted():
    changed = run_of("w200")
    node_in(changed, "b")["inputs"]["parameters"][0]["value"] += " "
    assert unlisted(run_of("w100"), changed) == ["node/*/inputs/parameters/text/value"]
    assert "workflow/phase" in unlisted(run_of("w100"), run_of("w200", {"*.b": "run; exit 1"}))


def test_a_rule_for_runs_that_part_does_not_cover_what_ran_before():
    argo = run_of("w100", {"*.b": "refuse invalid character 'x' looking for beginning of value"})
    tiphys = run_of("w200")
    assert unlisted(argo, tiphys) == []
    node_in(tiphys, "a")["outputs"]["parameters"][0]["value"] = "other"
    assert unlisted(argo, tiphys) == ["node/*/outputs/parameters/out/value"]


def test_no_rule_covers_a_run_that_only_tiphys_leaves_unfinished():
    argo = run_of("w100", {"*.b": "refuse invalid character 'x' looking for beginning of value"})
    assert "workflow/phase" in unlisted(argo, run_of("w200", {"*.b": "run"}))


def test_a_hook_or_a_loop_that_only_argo_could_run_is_unlisted():
    hooked = "templates: [{name: main, steps: [[{name: a, template: save, hooks: {exit: {template: save}}}]]}]"
    refused = run_of("w200", {"*.onExit": "refuse it is invalid"}, hooked)
    assert "workflow/phase" in unlisted(run_of("w100", spec=hooked), refused)
    looped = """
    arguments: {parameters: [{name: list, value: "LIST"}]}
    templates: [{name: main, dag: {tasks: [{name: a, template: save, withParam: "{{workflow.parameters.list}}"}]}}]
    """
    runs = (run_of(name, spec=looped.replace("LIST", items)) for name, items in (("w100", "[1]"), ("w200", "")))
    assert "workflow/phase" in unlisted(*runs)


def test_each_accepted_difference_has_its_row_in_the_manual():
    named = re.findall(r"\| `([a-z-]+)` \|$", COMPATIBILITY.read_text(), re.MULTILINE)
    assert sorted(named) == sorted(accepted.RULES)


@pytest.mark.parametrize("name", [name for constants in PLANTED.values() for name in constants])
def test_a_planted_fault_replaces_a_constant_that_exists(name):
    (value,) = (constants[name] for constants in PLANTED.values() if name in constants)
    module, _, attribute = name.rpartition(".")
    assert getattr(importlib.import_module(module), attribute) != value


def test_a_seed_always_gives_the_same_case_and_the_seeds_combine_the_features():
    cases = [json.dumps(generate(seed, is_real=False)) for seed in range(300)]
    assert cases[:20] == [json.dumps(generate(seed, is_real=False)) for seed in range(20)]
    features = "hooks", "withParam", "retryStrategy", "continueOn", "when", "daemon", "containerSet", "templateRef"
    for one in features:
        for other in (*features, "undeclared", "\\n"):
            assert any(f'"{one}"' in case and other in case for case in cases), (one, other)


async def test_a_case_shrinks_to_what_shows_the_difference():
    case = next(case for seed in range(300) if '"withItems"' in json.dumps(case := generate(seed, is_real=False)))
    before = copy.deepcopy(case)

    async def still_differs(smaller):
        return '"withItems"' in json.dumps(smaller)

    small = json.dumps(await shrink(case, still_differs))
    assert '"withItems": []' in small and "arguments" not in small
    assert len(small) < 400 < len(json.dumps(case)) and case == before


def test_a_refusal_that_is_passed_on_may_number_the_containers_otherwise():
    runs = run_of("w100"), run_of("w200"), run_of("w300")
    for run, field in zip(runs, ("[1].resources", "[0].resources", "[0].image"), strict=True):
        node_in(run, "b")["inputs"]["parameters"][0]["value"] = f"is invalid: spec.containers{field}"
    assert unlisted(runs[0], runs[1]) == []
    assert unlisted(runs[0], runs[2]) == ["node/*/inputs/parameters/text/value"]
