"""What `explain` says where an expression or a sibling kept a step from doing as written."""

from tests.audit.explain.helpers import played, printed


def test_an_expression_that_stayed_as_written_is_noted_with_its_error():
    run = played({"templates": [{"name": "main", "container": {"image": "i", "args": ["{{=asInt('x')}}"]}}]})
    assert "stayed as it was written" in printed(run.log, "w") and "not an integer" in printed(run.log, "w")


def test_an_item_whose_sibling_kept_the_group_from_starting_never_ran():
    looped = {"name": "a", "template": "work", "withItems": ["x"], "when": "true"}
    broken = {"name": "b", "template": "work", "when": "{{steps.z.status}} == x"}
    run = played({"templates": [{"name": "main", "steps": [[looped, broken]]}]})
    assert "w[0].a(0:x) never ran." in printed(run.log, "w[0].a(0:x)")
