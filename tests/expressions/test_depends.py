from collections.abc import Callable
from itertools import product

import pytest

from tiphys.controller.expressions.depends import parse_depends
from tiphys.controller.expressions.errors import ExpressionError


def test_terms_are_distinct_and_in_order() -> None:
    depends = parse_depends("(task-2.Failed || 1st) && !task-2.Failed && task-2 && true")
    assert depends.terms == (("task-2", "Failed"), ("1st", None), ("task-2", None), ("true", None))
    assert depends.tasks == ("task-2", "1st", "true")


@pytest.mark.parametrize(
    ("source", "meaning"),
    [
        ("a || b && c", lambda a, b, c: a or (b and c)),
        ("(a || b) && c", lambda a, b, c: (a or b) and c),
        ("!a && !!b || !(c || a)", lambda a, b, c: (not a and b) or not (c or a)),
        ("a && " * 9 + "(b || !c)", lambda a, b, c: a and (b or not c)),
        ("a || " * 9 + "b && c", lambda a, b, c: a or (b and c)),
    ],
)
def test_truth_tables(source: str, meaning: Callable[..., bool]) -> None:
    for truths in product((False, True), repeat=3):
        assert parse_depends(source).evaluate(truths) is meaning(*truths)


@pytest.mark.parametrize(("operator", "usual"), [(" && ", True), (" || ", False)])
def test_five_thousand_terms(operator: str, usual: bool) -> None:
    depends = parse_depends(operator.join(f"t{number}" for number in range(5000)))
    assert depends.evaluate([usual] * 5000) is usual
    assert depends.evaluate([usual] * 4999 + [not usual]) is not usual


def test_thousands_of_groups() -> None:
    depends = parse_depends(" && ".join(f"(t{number} || t{number}.Failed)" for number in range(2500)))
    assert depends.evaluate([False, True] * 2500)
    assert not depends.evaluate([False, True] * 2499 + [False, False])


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("a && b.Done", "task result 'Done' for task 'b' is invalid at column 6"),
        ("a.succeeded", "task result 'succeeded' for task 'a' is invalid"),
        ("a &&", "unexpected end"),
        ("a and b", "unexpected 'and'"),
        ("", "unexpected end"),
        ("!" * 500 + "a", "limit of 150 levels"),
    ],
)
def test_errors(source: str, reason: str) -> None:
    with pytest.raises(ExpressionError, match=reason):
        parse_depends(source)


def test_one_truth_for_each_term() -> None:
    with pytest.raises(ExpressionError, match="expected 2 truths, got 1"):
        parse_depends("a && b").evaluate([True])
