"""Agreement with the Go libraries that Argo v4.1.2 uses.

Each line under recorded/ is a text and what expr 1.17.8 (with Argo's functions and Sprig), govaluate or Kubernetes'
label selectors answered for it. null stands for an error.
"""

import json
from pathlib import Path
from typing import Any

import pytest

from tiphys.controller.expressions.errors import ExpressionError, Failure
from tiphys.controller.expressions.expr.expression import parse_expr
from tiphys.controller.expressions.go.values import to_json
from tiphys.controller.expressions.resource.conditions import parse_resource_conditions
from tiphys.controller.expressions.resource.selector import parse_selector
from tiphys.controller.expressions.when.condition import evaluate_when

RECORDED = Path(__file__).parent / "recorded"
VARIABLES = json.loads((RECORDED / "variables.json").read_bytes())
OBJECT = json.loads((RECORDED / "object.json").read_bytes())


def recorded(name: str, *, errors: bool) -> list[Any]:
    rows = [json.loads(line) for line in (RECORDED / f"{name}.jsonl").read_bytes().splitlines()]
    return [text if errors else (text, answer) for text, answer in rows if (answer is None) == errors]


@pytest.mark.parametrize(("source", "expected"), recorded("expr", errors=False))
def test_expr_gives_what_go_gives(source: str, expected: str) -> None:
    assert to_json(parse_expr(source).evaluate(VARIABLES)) == expected


@pytest.mark.parametrize("source", recorded("expr", errors=True))
def test_expr_refuses_what_go_refuses(source: str) -> None:
    with pytest.raises(ExpressionError) as caught:
        parse_expr(source).evaluate(VARIABLES)
    assert caught.value.__cause__ is None


@pytest.mark.parametrize(("text", "expected"), recorded("when", errors=False))
def test_when_gives_what_go_gives(text: str, expected: str) -> None:
    assert to_json(evaluate_when(text)) == expected


@pytest.mark.parametrize("text", recorded("when", errors=True))
def test_when_refuses_what_go_refuses(text: str) -> None:
    with pytest.raises(ExpressionError, match=r"^Invalid 'when' expression '") as caught:
        evaluate_when(text)
    assert caught.value.__cause__ is None


@pytest.mark.parametrize(("text", "expected"), recorded("selectors", errors=False))
def test_selector_gives_what_go_gives(text: str, expected: list[Any]) -> None:
    conditions = parse_resource_conditions(text, "")
    clauses = conditions.judge(conditions.project(OBJECT)).clauses
    assert [[clause.text, clause.holds] for clause in clauses] == expected


@pytest.mark.parametrize("text", recorded("selectors", errors=True))
def test_selector_refuses_what_go_refuses(text: str) -> None:
    with pytest.raises(Failure):
        parse_selector(text)
