"""Lint accepts the variables that the engine gives, and no others."""

import pytest
import yaml

from tests.engine.simulator import admitted, play
from tiphys.controller.engine.scope import variables
from tiphys.controller.engine.scope.variable_names import LastRetryVariable, StepVariable, WorkflowVariable
from tiphys.controller.lint.check import check_workflow
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.names import SCHEDULED_TIME_ANNOTATION
from tiphys.controller.model.phases import Phase
from tiphys.controller.model.spec.workflow import Spec, parse

METADATA = {"labels": {"team": "a"}, "annotations": {"note": "b", SCHEDULED_TIME_ANNOTATION: "2024-01-01T00:00:00Z"}}
# It has everything that some variable exists only with: a priority, an exit handler, a daemon, a global output.
SPEC = """
entrypoint: main
priority: 1
onExit: reader
arguments: {parameters: [{name: p, value: v}]}
templates:
- name: main
  steps:
  - [{name: job, template: job}]
  - [{name: daemon, template: daemon}]
  - [{name: reader, template: reader, arguments: {parameters: [{name: text, value: TEXT}]}}]
- name: job
  container: {image: i}
  outputs: {parameters: [{name: out, globalName: out, valueFrom: {path: /out}}]}
- {name: daemon, daemon: true, container: {image: i}}
- {name: reader, inputs: {parameters: [{name: text, default: ""}]}, container: {image: i}}
"""
PREFIXES = {"workflow": WorkflowVariable, "steps.job": StepVariable, "lastRetry": LastRetryVariable}


def spec_reading(text):
    return yaml.safe_load(SPEC.replace("TEXT", f"'{text}'"))


def lint_accepts(name):
    # Lint checks `lastRetry` only in expressions.
    text = "{{=" + name + "}}" if name.startswith("lastRetry") else "{{" + name + "}}"
    return not check_workflow({"metadata": METADATA, "spec": spec_reading(text)}, Settings())


@pytest.fixture(scope="module")
def given_by_the_engine():
    spec = spec_reading("{{steps.job.outputs.result}}")
    state = play(admitted(spec, **METADATA), {}).state
    assert state.phase is Phase.SUCCEEDED
    job = state.nodes["w[0].job"]
    return {
        *variables.fixed_workflow_variables(state, parse(spec, Spec)),
        *variables.changing_workflow_variables(state, ("workflow",)),
        *variables.node_variables("steps.job", job),
        *variables.node_variables("steps.daemon", state.nodes["w[1].daemon"]),
        *variables.last_retry_variables(job, "0"),
    }


def test_lint_accepts_every_variable_that_the_engine_gives(given_by_the_engine):
    assert {name for name in given_by_the_engine if not lint_accepts(name)} == set()


def test_the_engine_gives_every_fixed_name_that_lint_accepts(given_by_the_engine):
    names = {f"{prefix}.{name}" for prefix, enum in PREFIXES.items() for name in enum}
    names |= {"steps.daemon.ip", "workflow.labels.json", "workflow.annotations.json", "workflow.parameters.json"}
    assert {name for name in names if lint_accepts(name)} == names & given_by_the_engine
    # Only a daemon has an IP, and `workflow.outputs` is no more than a prefix.
    assert names - given_by_the_engine == {"steps.job.ip", "workflow.outputs"}


@pytest.mark.parametrize("prefix", PREFIXES)
def test_lint_refuses_any_other_name(prefix):
    assert not lint_accepts(f"{prefix}.other")
