import pytest

from tests.lint.specs import steps, summary


@pytest.mark.parametrize(
    ("main", "found"),
    [
        *((steps(f'when: "{text}"'), "") for text in ("true", "1 < 2", "{{=1 < 2}}", "1 {{op}} 2", "a == a {{more}}")),
        *(
            (steps(f'when: "{text}"'), "invalid-condition@when")
            for text in (
                "yes",
                "'{{x}}' = a",
                "{{x}} == a and {{y}} == b",
                "{{x}} == a-b.c",
                "('{{x}}' == a",
                "{{x}} ==",
            )
        ),
    ],
)
def test_syntax(main, found):
    assert summary(main) == found


@pytest.mark.parametrize(
    ("when", "loop", "warned"),
    [
        ("{{steps.a.outputs.result}} == heads", "", True),
        ("'a' != {{steps.a.outputs.result}}", "", True),
        ("{{steps.a.outputs.result}} in (a, b)", "", True),
        ("'{{steps.a.outputs.result}}' == heads", "", False),
        ("{{steps.a.outputs.result}} == 3 || {{steps.a.outputs.result}} > {{steps.a.exitCode}}", "", False),
        ("{{steps.a.outputs.result}} == true && {{steps.a.outputs.result}}", "", False),
        ("{{steps.a.status}} == Failed", "", False),
        ("{{workflow.parameters.mode}} == fast", "", False),
        ("{{item}} == a", "withItems: [a, b]", False),
        ("{{item}} == a", "withItems: [a, b-c]", True),
    ],
)
def test_unquoted_variables(when, loop, warned):
    main = steps("", f'when: "{when}", {loop}', f'when: "{when}", {loop}')
    found = summary(main, "arguments: {parameters: [{name: mode, value: fast, enum: [fast, slow]}]}")
    assert found == ("?unquoted-tag@when" if warned else "")
