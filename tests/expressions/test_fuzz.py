"""Whatever the text, the answer is a value or a one-line ExpressionError that some rule raised on purpose."""

import json
from collections.abc import Callable

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tiphys.controller.expressions.depends import parse_depends
from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.expr.expression import parse_expr
from tiphys.controller.expressions.expr.library import builtin_functions, methods, sprig_functions
from tiphys.controller.expressions.go.printf import go_sprintf
from tiphys.controller.expressions.go.values import to_json
from tiphys.controller.expressions.resource.conditions import parse_resource_conditions
from tiphys.controller.expressions.when.condition import evaluate_when

repeatable = settings(derandomize=True, database=None, deadline=None, max_examples=300)

ARGUMENTS = (
    *("nil", "true", "0", "-1", "2", "9223372036854775807", "1.5", "(0/0)", "(1/0)", "''", "'a,é'", "'$.a'", "'2006'"),
    *("[]", "[1, 'a', nil]", "[[1, 2]]", "{a: {b: 1}}", "now()", "duration('1h')", "fromBase64('/w==')"),
)


def texts(words: str) -> st.SearchStrategy[str]:
    return st.lists(st.sampled_from([*words.split(), " "]) | st.text(max_size=2), max_size=10).map("".join)


def assert_answers(attempt: Callable[[], object]) -> None:
    try:
        json.dumps(attempt(), ensure_ascii=False).encode()
    except ExpressionError as error:
        assert len(str(error).splitlines()) == 1
        assert "Error: " not in str(error), "a Python exception was caught by the last resort"


@repeatable
@given(texts("a a.b 1 .5 'x' nil ( ) [ ] { } , : ; ? ?. ?? . .. # + - ! ** < == && | not in let = if else map( len("))
def test_expr(source: str) -> None:
    assert_answers(lambda: parse_expr(source).evaluate({"a.b": "1"}))


@repeatable
@given(texts("a 1 0x . ' \" '2024-01-01' true ( ) [ ] , \\ == =~ < << && ! ~ - ** % ? : ?? in"))
def test_when(text: str) -> None:
    assert_answers(lambda: evaluate_when(text))


@repeatable
@given(texts("a b-1 .Failed . && || ! ( )"))
def test_depends(source: str) -> None:
    assert_answers(lambda: parse_depends(source).evaluate([True] * len(parse_depends(source).terms)))


@repeatable
@given(texts("a a.b .0 [0] 1 1u -1 'x' \" null = == != > >= , ! ( ) [ ] { } : ? in && + / has( size( .all(x,"))
def test_resource_conditions(source: str) -> None:
    def judge() -> str:
        conditions = parse_resource_conditions(source, source)
        return conditions.judge(conditions.project({"a": {"b": [1, None]}})).outcome

    assert_answers(judge)


@repeatable
@given(texts("% % d s v x q c f 0 9 . - # [1] [0]"), st.sampled_from([1, -1, 1.5, "é", None, [1]]))
def test_sprintf(template: str, argument: int) -> None:
    assert_answers(lambda: len(go_sprintf(template, argument)))


@pytest.mark.parametrize("names", [builtin_functions(), sprig_functions(), methods()], ids=["expr", "sprig", "methods"])
@repeatable
@given(data=st.data())
def test_functions_with_any_arguments(names: dict[str, object], data: st.DataObject) -> None:
    name = data.draw(st.sampled_from(sorted(names)))
    first, *others = data.draw(st.lists(st.sampled_from(ARGUMENTS), min_size=1, max_size=3))
    source = f"({first}).{name}({', '.join(others)})" if name in methods() else f"{name}({', '.join([first, *others])})"
    assert_answers(lambda: parse_expr(source).evaluate({}))


@repeatable
@given(st.recursive(st.none() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False) | st.text(), st.lists))
def test_json_comes_back_as_it_went(value: float) -> None:
    assert parse_expr("fromJSON(text)").evaluate({"text": to_json(value)}) == value
