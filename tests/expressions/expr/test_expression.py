import subprocess
import sys

import pytest

from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.expr import syntax
from tiphys.controller.expressions.expr.expression import parse_expr
from tiphys.controller.expressions.go.times import Time
from tiphys.controller.expressions.go.values import Value


def dotted(paths: tuple[tuple[str, ...], ...]) -> str:
    return " ".join(".".join(path) for path in paths)


@pytest.mark.parametrize(
    ("source", "paths", "required"),
    [
        ("steps['flip-coin'].outputs.result", "steps.flip-coin.outputs.result", "steps.flip-coin.outputs.result"),
        ("steps[x].status", "steps x", "steps x"),
        ("a.b[0].c + a.b[1:]", "a.b", "a.b"),
        ("sprig.trim(upper(a.b))", "a.b", "a.b"),
        ("let x = a.b; map(x.items, .name + c)", "a.b c", "a.b c"),
        ("a.b.Format('2006')", "a.b", "a.b"),
        ("a.b ?? c.d", "a.b c.d", "c.d"),
        ("upper(a.b) ?? 'x'", "a.b", ""),
        ("a.b?.c", "a.b.c", ""),
        ("a.b?.[x]", "a.b x", "x"),
        ("item ?? 'x'", "item", "item"),
        ("(a.b ?? 'x') + a.b", "a.b", "a.b"),
    ],
)
def test_paths(source: str, paths: str, required: str) -> None:
    expression = parse_expr(source)
    assert (dotted(expression.paths), dotted(expression.required_paths)) == (paths, required)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("steps.a.outputs.result", None),
        ("steps.a.outputs.result ?? 'd'", "d"),
        ("inputs.parameters[upper('a')] ?? 'd'", "d"),
        ("payload?.a.b ?? 'd'", "d"),
        ("'a' in inputs.parameters", False),
    ],
)
def test_variables_that_were_not_passed(source: str, expected: Value) -> None:
    assert parse_expr(source).evaluate({}) == expected


@pytest.mark.parametrize("variables", [{"a": "1", "a.b": "2"}, {"a.b": "2", "a": "1"}])
def test_a_name_gives_way_to_its_children(variables: dict[str, str]) -> None:
    assert parse_expr("a").evaluate(variables) == {"b": "2"}


def test_a_result_can_be_changed_without_changing_the_next() -> None:
    first = parse_expr("[1, 2]").evaluate({})
    assert isinstance(first, list)
    first.clear()
    assert parse_expr("[1, 2]").evaluate({}) == [1, 2]


def test_the_clock_is_an_input() -> None:
    expression = parse_expr("[now().Unix(), sprig.now().Year(), sprig.date('2006', 'not a time')]")
    assert expression.reads_clock
    assert expression.evaluate({}, now=1_700_000_000.5) == [1_700_000_000, 2023, "2023"]
    assert not parse_expr("date('2024-01-01')").reads_clock


def test_a_time_can_be_passed() -> None:
    expression = parse_expr("(now() - cronworkflow.lastScheduledTime).Seconds()")
    assert expression.evaluate({"cronworkflow.lastScheduledTime": Time.at(100)}, now=460) == 360


def test_the_seed_decides_random_values() -> None:
    expression = parse_expr("[sprig.uuidv4(), sprig.randAlphaNum(8), sprig.randInt(0, 1000000)]")
    assert expression.evaluate({}, seed="a") == expression.evaluate({}, seed="a") != expression.evaluate({}, seed="b")


def test_a_test_must_be_boolean() -> None:
    assert parse_expr("item == 'a'").test({"item": "a"}) is True
    with pytest.raises(ExpressionError, match='expected true or false, got "a"'):
        parse_expr("item").test({"item": "a"})


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("1 +", "unexpected end of expression at column 4"),
        ("1 +\n nosuch(2)", "unsupported function nosuch at line 2, column 2"),
        ("sprig.env('HOME')", "unsupported function sprig.env at column 1"),
        ("sprig.getHostByName('a')", "unsupported function sprig.getHostByName at column 1"),
        ("'a'.format(1)", "unsupported method format at column 5"),
        ("upper()", "upper takes 1 argument(s), not 0 at column 1"),
        ("'a", "unclosed string at column 1"),
    ],
)
def test_errors_while_parsing(source: str, reason: str) -> None:
    with pytest.raises(ExpressionError) as caught:
        parse_expr(source)
    assert str(caught.value) == f"Invalid expression '{source}': {reason}".replace("\n", " ")


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("1 + asInt(item)", 'asInt("x"): not an integer at column 5'),
        ("item * 2", '"x" * 2: expected int or float or duration, got string at column 6'),
        ("map([1], [#][3])", "[1][3]: index out of range, as the length is 1 at column 13"),
        ("item == itme", "unknown name itme at column 9"),
        ("item.__class__", '"x"["__class__"]: cannot read a member of string at column 1'),
        ("now().nanoseconds", "cannot read a member of time.Time at column 7"),
        ("timezone('../../etc/passwd')", "unknown time zone at column 1"),
    ],
)
def test_errors_show_values_and_place(source: str, reason: str) -> None:
    with pytest.raises(ExpressionError) as caught:
        parse_expr(source).evaluate({"item": "x"})
    assert str(caught.value).endswith(reason)


def test_nothing_that_an_author_wrote_becomes_cel() -> None:
    expression = parse_expr("""let has = __import__; has + '") + size("'""")
    assert expression.cel == "bind(x2, v1, add_4(x2, c3))"
    assert expression.evaluate({"__import__": "a"}) == 'a") + size("'


def test_the_tree_is_typed() -> None:
    tree = parse_expr("a.b not in [1]").tree
    assert [type(node) for node in syntax.walk(tree)] == [
        *(syntax.Unary, syntax.Binary, syntax.Member, syntax.Name, syntax.Literal, syntax.Array, syntax.Literal)
    ]


def test_a_text_is_parsed_once() -> None:
    assert parse_expr("1 + 2") is parse_expr("1 + 2")


def test_importing_is_cheap_and_parsing_needs_no_interpreter() -> None:
    script = """
import sys
from tiphys.controller.expressions import depends
from tiphys.controller.expressions.expr import expression
from tiphys.controller.expressions.resource import conditions
from tiphys.controller.expressions.when import condition
assert not {"lark", "celpy", "re2"} & set(sys.modules)
expression.parse_expr("a matches 'b'"), depends.parse_depends("a"), conditions.parse_resource_conditions("a=b", "")
assert "celpy" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
