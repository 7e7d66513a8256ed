import pytest

from tests.lint.specs import dag, summary


@pytest.mark.parametrize(
    ("main", "found"),
    [
        ("dag: {}", "missing-field@tasks"),
        (dag("", "depends: a.Failed || a", "depends: '!(a && b.Errored)'", more="target: b c"), ""),
        (dag("", more="target: z"), "unknown-task@target"),
        (dag("dependencies: [z]"), "unknown-task@dependencies"),
        (dag("depends: b", "depends: a"), "cycle@0"),
        (dag("", "depends: a &&"), "invalid-condition@depends"),
        (dag("", "depends: a.Passed"), "invalid-condition@depends"),
        (dag("", "depends: a.AnySucceeded"), "invalid-condition@depends"),
        (dag("", "depends: a", "dependencies: [a]"), "conflicting-fields@dependencies"),
        (dag("continueOn: {failed: true}", "depends: a"), "conflicting-fields@continueOn"),
        (dag("", "depends: '{{workflow.name}}'"), "unsupported@depends"),
        ("dag: {tasks: [{name: a, template: leaf}, {name: 1b, template: leaf, depends: a}]}", "invalid-name@name"),
    ],
)
def test_dependencies(main, found):
    assert summary(main) == found
