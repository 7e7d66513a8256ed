import copy

import pytest
import yaml

from tiphys.controller.model.spec.merge import joined_spec, merged

# What lies beneath, what is laid over it, and the result.
MERGES = yaml.safe_load("""
maps merge at every depth: [{a: {b: 1, c: 2}}, {a: {c: 3}, d: 4}, {a: {b: 1, c: 3}, d: 4}]
an empty field is an absent one: [{a: x, b: [y], c: z}, {a: "", b: [], c: null}, {a: x, b: [y], c: z}]
false and zero are values: [{a: true, b: 5}, {a: false, b: 0}, {a: false, b: 0}]
a list with no key is replaced: [{args: [a, b]}, {args: [c]}, {args: [c]}]
a list with a key merges by it, and only new items come first:
- {env: [{name: A, value: a}, {name: B, value: b}]}
- {env: [{name: C, value: c}, {name: B, value: own}]}
- {env: [{name: C, value: c}, {name: A, value: a}, {name: B, value: own}]}
items that share a key all stay:
- {tolerations: [{key: pool, value: a}, {key: pool, value: b}]}
- {tolerations: [{key: gpu}]}
- {tolerations: [{key: gpu}, {key: pool, value: a}, {key: pool, value: b}]}
a container set's mounts are replaced:
- {containerSet: {volumeMounts: [{mountPath: /a}]}}
- {containerSet: {volumeMounts: [{mountPath: /b}]}}
- {containerSet: {volumeMounts: [{mountPath: /b}]}}
mounts are known by their path:
- {volumeMounts: [{name: a, mountPath: /m, readOnly: true}]}
- {volumeMounts: [{name: b, mountPath: /m}]}
- {volumeMounts: [{name: b, mountPath: /m, readOnly: true}]}
a parameter may be emptied:
- {parameters: [{name: p, value: v, default: d, valueFrom: {default: d}}]}
- &emptied {parameters: [{name: p, value: "", default: "", valueFrom: {default: ""}}]}
- *emptied
a label may be emptied: [{labels: {a: x}}, {labels: {a: ""}}, {labels: {a: ""}}]
a variable may not: [{env: [{name: A, value: a}]}, {env: [{name: A, value: ""}]}, {env: [{name: A, value: a}]}]
a malformed list is left for validation: [{env: [{name: A}]}, {env: [oops]}, {env: [oops]}]
so is a value of another shape: [{env: [{name: A}]}, {env: {A: a}}, {env: {A: a}}]
""")

JOINS = yaml.safe_load("""
a template's suspend is not inherited: [{suspend: true, parallelism: 2}, {}, {parallelism: 2}]
a hook replaces its namesake whole:
- {hooks: {a: {template: t, expression: "true"}, b: {template: t}}}
- {hooks: {a: {template: u}}}
- {hooks: {a: {template: u}, b: {template: t}}}
so does an argument with a value, and one without takes the template's:
- {arguments: {parameters: [{name: a, valueFrom: {path: /p}}, {name: b, value: x}, {name: c, value: y}]}}
- {arguments: {parameters: [{name: a, value: ""}, {name: b}]}}
- {arguments: {parameters: [{name: a, value: ""}, {name: b, value: x}, {name: c, value: y}]}}
""")

CASES = {
    title: (merge, *case) for merge, cases in ((merged, MERGES), (joined_spec, JOINS)) for title, case in cases.items()
}


@pytest.mark.parametrize("title", CASES)
def test_merging_gives_the_result_and_changes_neither_side(title):
    merge, *sides, result = CASES[title]
    given = copy.deepcopy(sides)
    assert merge(*given) == result
    assert given == sides
