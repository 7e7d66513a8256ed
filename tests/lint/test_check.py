import pytest

from tests.lint.specs import findings, passing, steps, workflow
from tiphys.controller.lint.check import check_workflow
from tiphys.controller.model.events.values import Settings


@pytest.mark.parametrize(
    ("main", "fix"),
    [
        (steps("template: lef"), "did you mean 'leaf'?"),
        (steps("", passing("{{steps.a.outputs.parameters.ouy}}")), "declare it in that template's outputs"),
        (steps("", passing("{{steps.a.output.result}}")), "did you mean 'outputs.result'?"),
        (steps(passing("{{workflow.nmae}}")), "did you mean 'name'?"),
        (steps(passing("{{=steps.flip-coin.status}}")), "a name with a hyphen needs brackets"),
    ],
)
def test_suggestions(main, fix):
    (finding,) = findings(main)
    assert finding.fix.startswith(fix)


def test_the_length_of_a_name():
    rules = [
        [f.rule for f in check_workflow(workflow() | {"metadata": {"name": "a" * n}}, Settings())] for n in (63, 64)
    ]
    assert rules == [[], ["invalid-name"]]
