import pytest
import yaml

from tiphys.controller.audit.whatif.spec_patch import BadPatch, parse_patch

SPEC = """
parallelism: 2
templates:
- {name: main, steps: [[{name: a, template: t}], [{name: b, template: t}]]}
- {name: graph, dag: {tasks: [{name: x, template: t}]}}
- {name: t, retryStrategy: {limit: 1}, container: {image: i, args: [one, two], env: [{name: A, value: a}]}}
"""


@pytest.mark.parametrize(
    ("patch", "old", "new"),
    [
        ("parallelism: null", "parallelism: 2", ""),
        ("spec: {parallelism: 3}", "parallelism: 2", "parallelism: 3"),
        ("templates: [{name: t, retryStrategy: {retryPolicy: Always}}]", "limit: 1", "limit: 1, retryPolicy: Always"),
        ("templates: [{name: t, retryStrategy: null}]", "retryStrategy: {limit: 1},", ""),
        ("templates: [{name: t, container: {args: [three]}}]", "one, two", "three"),
        (
            "templates: [{name: t, container: {env: [{name: B, value: b}]}}]",
            "value: a}",
            "value: a}, {name: B, value: b}",
        ),
        ("templates: [{name: t, container: {env: []}}]", "{name: A, value: a}", ""),
        ("templates: [{name: main, steps: [[{name: b, when: w}]]}]", "name: b,", "name: b, when: w,"),
        ("templates: [{name: main, steps: [[{name: c, template: t}]]}]", "t}]]", "t}], [{name: c, template: t}]]"),
        ("templates: [{name: graph, dag: {tasks: [{name: x, when: w}]}}]", "name: x,", "name: x, when: w,"),
        ("templates: [{name: new, suspend: {}}]", "value: a}]}}", "value: a}]}}\n- {name: new, suspend: {}}"),
        ("templates: [{name: absent, retryStrategy: {limit: 2}, container: {args: [x]}}]", "", ""),
        ("templates: [{name: main, steps: [[{name: absent, when: w}]]}]", "", ""),
    ],
)
def test_only_what_the_patch_names_changes(patch, old, new):
    spec = yaml.safe_load(SPEC)
    assert parse_patch(patch.encode(), "p").applied_to(spec) == yaml.safe_load(SPEC.replace(old, new))
    assert spec == yaml.safe_load(SPEC)


@pytest.mark.parametrize(
    ("patch", "complaint"),
    [
        ("", "must be one mapping"),
        ("[{op: add}]", "must be one mapping"),
        ("a: [", "p:"),
        ("{kind: Workflow, spec: {}}", "goes after --spec"),
        ("retryStrategy: {limt: 2}", "spec.retryStrategy.limt: unknown field"),
        ("retryStratgy: null", "unknown field"),
        ("templates: [{retryStrategy: {limit: 2}}]", "each has a name"),
        ("templates: {load: {}}", "must be a list"),
        ("workflowTemplateRef: {name: x}", "cannot change workflowTemplateRef"),
    ],
)
def test_a_bad_patch_is_refused(patch, complaint):
    with pytest.raises(BadPatch, match=complaint):
        parse_patch(patch.encode(), "p")
