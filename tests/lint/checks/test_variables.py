import pytest

from tests.lint.specs import container_set, dag, echoing, output, passing, pod, steps, summary

DAEMON = "{name: server, daemon: true, container: {image: a}}"


def reading(tag):
    return f"arguments: {{parameters: [{{name: word, value: '{{{{{tag}}}}}'}}]}}"


@pytest.mark.parametrize(
    ("main", "found"),
    [
        (echoing("{{pod.name}} {{workflow.creationTimestamp.Y}} {{.Values.x}} {{ item }} {{custom.thing}}"), ""),
        (echoing("{{inputs.parameters.x}}"), "unknown-variable@0"),
        (echoing("{{workflow.parameters.x}}"), "unknown-variable@0"),
        (pod("inputs: {parameters: [{name: a, default: '{{workflow.parameters.x}}'}]}"), "unknown-variable@default"),
        (pod("inputs: {parameters: [{name: a, value: '{{workflow.parameters.x}}'}]}"), "?unknown-variable@value"),
        (echoing("{{workflow.failures}}"), "unknown-variable@0"),
        (echoing("{{workflow.outputs.parameters.g}}", output("valueFrom: {path: a}, globalName: g")), ""),
        (echoing("{{steps.a.id}}"), "unknown-variable@0"),
        (echoing("{{=1 +}}"), "invalid-condition@0"),
        (echoing("{{=inputs.parameters.x ?? toJson(inputs.parameters)}}"), ""),
        (echoing("{{=inputs.parameters.x == nil}}"), "?unknown-variable@0"),
        (steps("", passing("{{steps.a.outputs.parameters.out}} {{steps.a.outputs.result}} {{steps.name}}")), ""),
        (steps("", passing("{{steps.a.outputs.parameters.put}}")), "unknown-variable@value"),
        (steps("", passing("{{tasks.a.id}}")), "unknown-variable@value"),
        (steps("withItems: [1]", passing("{{steps.a.outputs.parameters}}")), ""),
        (steps(passing("{{steps.b.id}}"), ""), "early-reference@value"),
        (steps(f"hooks: {{exit: {{template: leaf, {passing('{{steps.a.outputs.result}}')}}}}}"), ""),
        (steps("withItems: [{k: 1}], " + passing("{{item.k}} {{item.j}}")), "unknown-variable@value"),
        (steps("withParam: '[]', " + passing("{{item.any}}")), ""),
        (steps(passing("{{item}}")), "?unknown-variable@value"),
        (steps("", f"inline: {echoing('{{steps.a.id}} {{item.k}} {{pod.name}}')}, withItems: [{{k: 1}}]"), ""),
        (steps(f"inline: {echoing('{{inputs.parameters.x}}')}"), "unknown-variable@0"),
        (dag("", "depends: a", "depends: b, " + passing("{{tasks.a.status}}")), ""),
        (dag("", "", "depends: b, " + passing("{{tasks.a.status}}")), "early-reference@value"),
    ],
)
def test_variables_and_expressions(main, found):
    assert summary(main) == found


@pytest.mark.parametrize(
    ("main", "found"),
    [
        (steps("template: server", reading("steps.a.ip")), ""),
        (steps("", reading("steps.a.ip")), "unknown-variable@value"),
    ],
)
def test_only_a_daemon_has_an_ip(main, found):
    assert summary(main, others=[DAEMON]) == found


def test_only_a_container_set_with_a_main_has_a_result():
    main = steps("template: set", reading("steps.a.outputs.result"))
    assert summary(main, others=[f"{{name: set, {container_set('name: main')}}}"]) == ""
    assert summary(main, others=[f"{{name: set, {container_set('name: other')}}}"]) == "unknown-variable@value"
