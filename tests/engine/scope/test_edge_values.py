"""Values at the edges: empty, self-reading, very large and very small."""

import pytest

from tests.engine.simulator import simulate
from tiphys.controller.engine.scope.scope import MAX_EXPRESSIONS
from tiphys.controller.expressions.expr.expression import Expression
from tiphys.controller.model.events.workflow import NodeChanged
from tiphys.controller.model.phases import Phase

TAG = "{{workflow.parameters.p}}"
READING = "{{=workflow.parameters.p}}"


def given(value, **main):
    return {"arguments": {"parameters": [{"name": "p", "value": value}]}, "templates": [{"name": "main", **main}]}


def container_of(run):
    return run.pod_requests["w"].spec["containers"][0]


def argument(value, written=TAG):
    (text,) = container_of(simulate(given(value, container={"image": "i", "args": [written]})))["args"]
    return text


@pytest.mark.parametrize(
    ("main", "node"),
    [
        ({"steps": [[{"name": "a", "template": TAG}]]}, "w[0].a"),
        ({"dag": {"tasks": [{"name": "a", "template": TAG}]}}, "w.a"),
        ({"steps": [[{"name": "a", "inline": {"container": {"image": "i"}}, "onExit": TAG}]]}, "w[0].a.onExit"),
    ],
)
def test_a_template_name_that_resolves_to_nothing_is_the_authors_error(main, node):
    found = simulate(given("", **main)).state.nodes[node]
    assert (found.phase, found.message) == (Phase.ERROR, "template name '' undefined")


@pytest.mark.parametrize("value", [TAG, READING])
@pytest.mark.parametrize("written", [TAG, READING])
def test_a_parameter_that_reads_itself_is_left_as_it_is(value, written):
    assert argument(value, written) == value


def test_a_parameter_that_reads_itself_many_times_does_not_multiply_the_work(monkeypatch):
    evaluate, evaluated = Expression.evaluate, []
    monkeypatch.setattr(
        Expression, "evaluate", lambda *args, **kwargs: evaluated.append(1) or evaluate(*args, **kwargs)
    )
    argument("{{=len(workflow.parameters.p)}}" * 15)
    assert 0 < len(evaluated) <= 2 * MAX_EXPRESSIONS  # The invariants decide everything a second time.


def test_an_expression_sees_the_tags_in_a_parameter_replaced():
    assert argument("{{=upper(workflow.name)}}-{{workflow.namespace}}", READING) == "W-ns"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0, "0"),
        (-1200, "-1200"),
        (2**53, "9007199254740992"),
        (2**53 + 1, "9007199254740992"),
        (2**63 - 1, "9223372036854776000"),
        (str(2**53 + 1), "9007199254740993"),
    ],
)
def test_an_unquoted_number_is_read_as_a_float_as_in_argo(value, text):
    assert argument(value) == text


def test_a_backoff_under_a_second_is_kept_and_worded_as_in_argo():
    strategy = {"limit": 1, "backoff": {"duration": "250ms"}}
    run = simulate(given("", container={"image": "i"}, retryStrategy=strategy), {"w(0)": "exit 1"})
    assert "Backoff for 0 seconds" in [change.message for change in run.events(NodeChanged)]
    assert run.state.nodes["w(1)"].started - run.state.nodes["w(0)"].finished_at == 250


def test_an_empty_input_overrides_the_template_defaults_and_an_empty_variable_does_not():
    def template(value):
        container = {"image": "i", "args": ["{{inputs.parameters.q}}"], "env": [{"name": "E", "value": value}]}
        return {"inputs": {"parameters": [{"name": "q", "default": value}]}, "container": container}

    container = container_of(simulate(given("", **template("")) | {"templateDefaults": template("beneath")}))
    assert (container["args"], container["env"][0]) == ([""], {"name": "E", "value": "beneath"})


def test_a_pod_setting_that_comes_to_no_text_leaves_the_workflows():
    own = dict.fromkeys(("serviceAccountName", "schedulerName", "priorityClassName", "podSpecPatch"), TAG)
    spec = given("", container={"image": "i"}, executor={"serviceAccountName": TAG}, **own)
    spec |= {"serviceAccountName": "a", "schedulerName": "b", "podPriorityClassName": "c"}
    request = simulate(spec | {"executor": {"serviceAccountName": "d"}}).pod_requests["w"]
    assert [request.spec[field] for field in list(own)[:3]] == ["a", "b", "c"]
    assert (request.executor_account, request.patches) == ("d", ())


def test_an_empty_affinity_does_without_the_workflows():
    shared = {"affinity": {"nodeAffinity": {}}, "podResources": {"limits": {"memory": "1Gi"}}}
    plain, empty = ({"container": {"image": "i"}} | own for own in ({}, {field: {} for field in shared}))
    assert {"affinity", "resources"} <= set(simulate(given("", **plain) | shared).pod_requests["w"].spec)
    assert not {"affinity", "resources"} & set(simulate(given("", **empty) | shared).pod_requests["w"].spec)
