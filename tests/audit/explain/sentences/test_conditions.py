"""Showing a condition clause by clause."""

import pytest
from msgspec.structs import replace

from tests.audit.explain.helpers import edited, printed
from tests.engine.simulator import simulate
from tiphys.controller.expressions.clauses import split_clauses
from tiphys.controller.model.events import workflow as e


def test_clauses_that_contradict_the_logged_result_are_not_given_a_truth():
    spec = "templates: [{name: main, steps: [[{name: a, template: work, when: 1 == 2 || 2 == 3}]]}]"
    log = simulate(spec).log
    assert "false  1 == 2\n" in printed(log, "a")
    assert "?      1 == 2\n" in printed(edited(log, e.ConditionEvaluated, lambda each: replace(each, result=True)), "a")


@pytest.mark.parametrize(
    ("source", "clauses"),
    [
        ('a == "x || y" or (b and c.or)', ['a == "x || y"', "b", "c.or"]),
        ("(a) == (b) && any(xs, {# > 1 && # < 3})", ["(a) == (b)", "any(xs, {# > 1 && # < 3})"]),
        ("!(a || b) && not (c)", ["a", "b", "not (c)"]),
        ("a && b ? c : d || e", ["a && b ? c : d || e"]),
        ("let x = 1; x > 0 && x < 2", ["let x = 1; x > 0 && x < 2"]),
        ("a?.b == 1 || steps['x-or-y'].ok", ["a?.b == 1", "steps['x-or-y'].ok"]),
    ],
)
def test_a_condition_is_cut_only_where_that_keeps_its_meaning(source, clauses):
    assert list(split_clauses(source, words=True).clauses()) == clauses
