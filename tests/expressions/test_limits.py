import json

import pytest

from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.expr.expression import parse_expr
from tiphys.controller.expressions.go.values import Value
from tiphys.controller.expressions.when.condition import evaluate_when

VARIABLES = {
    "items": json.dumps([{"name": f"n{number}", "size": number} for number in range(5000)]),
    "text": "ab, cde\n" * 32768,
}
SHARED = "let tree = reduce(1..60, [#acc, #acc], 1); "  # 60 lists that unfold to 2**60 numbers


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("fromJSON(items) | filter(.size >= 10) | map(upper(.name) + '-' + string(.size)) | len()", 4990),
        ("len(jsonpath(items, '$[?(@.size >= 10)].name'))", 4990),
        ("len(split(sprig.b64dec(sprig.b64enc(upper(text))), '\\n'))", 32769),
        ("text matches 'x+[0-9]{3}$'", False),
        ("[" * 140 + "1" + "]" * 140 + " != nil", True),
        (" + ".join(["1"] * 140), 140),
        (" || ".join(["1 > 2"] * 300), False),
        ("len([" + "1, " * 4000 + "])", 4000),
    ],
    ids=lambda value: str(value)[:40],
)
def test_large_but_reasonable(source: str, expected: Value) -> None:
    assert parse_expr(source).evaluate(VARIABLES) == expected


@pytest.mark.parametrize(
    ("source", "limit"),
    [
        ("map(1..999, map(1..999, map(1..999, #)))", "steps"),
        ("map(1..5000, text)", "steps"),
        ("map(1..5000, sprig.fromJson(items))", "steps"),
        ("map(1..5000, sprig.regexMatch(string(#) + '\\\\pL{1000}', ''))", "steps"),
        ("sprig.regexFindAll('(?s).*x|a', text, -1)", "steps"),
        ("jsonpath(repeat('[', 99) + repeat(']', 99), '$..*..*..*..*..*..*')", "steps"),
        (SHARED + "tree", "steps"),
        (SHARED + "toJson(tree)", "steps"),
        (SHARED + "tree == tree", "steps"),
        (SHARED + "flatten(tree)", "steps"),
        ("reduce(1..60, #acc + #acc, 'a')", "characters"),
        ("replace(text, '', text)", "characters"),
        ("join(map(1..5000, text))", "characters"),
        ("sprig.repeat(9999999999, 'a')", "characters"),
        ("1..9223372036854775807", "items"),
        ("sprig.until(9999999999)", "items"),
        ("reduce(1..60, concat(#acc, #acc), [1])", "items"),
        ("reduce(1..500, [#acc], 1)", "levels"),
        ("[" * 3000 + "]" * 3000, "levels"),
        ("-" * 3000 + "1", "levels"),
        ("(1 < " * 40 + "1" + " < 2)" * 40, "operators and operands"),
        ("[" + "1, " * 6000 + "]", "tokens"),
        ("1" + " " * (1 << 20), "characters"),
    ],
    ids=lambda value: str(value)[:60],
)
def test_beyond_a_limit(source: str, limit: str) -> None:
    with pytest.raises(ExpressionError, match=f"limit of [0-9,]+ {limit}"):
        parse_expr(source).evaluate(VARIABLES)


def test_when_has_limits_too() -> None:
    with pytest.raises(ExpressionError, match="limit of 2,000 operators"):
        evaluate_when(" || ".join(["a == b"] * 1000))
    with pytest.raises(ExpressionError, match="limit of 150 levels"):
        evaluate_when("!(" * 200 + "true" + ")" * 200)
