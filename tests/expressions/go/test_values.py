import pytest

from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.go.printf import go_sprintf
from tiphys.controller.expressions.go.values import Value, to_json, to_text


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"b": [1, None, True], "a": {}}, '{"a":{},"b":[1,null,true]}'),
        ([3.0, 1e20, 1e21, 1e-6, 1e-7, -0.0], "[3,100000000000000000000,1e+21,0.000001,1e-7,-0]"),
        ("<é>&\u2028\n\x01", '"\\u003cé\\u003e\\u0026\\u2028\\n\\u0001"'),
    ],
)
def test_json(value: Value, expected: str) -> None:
    assert to_json(value) == expected


def test_infinity_has_no_json() -> None:
    with pytest.raises(ExpressionError, match="Inf"):
        to_json(float("inf"))


def test_text_leaves_only_strings_raw() -> None:
    assert [to_text("<a>"), to_text(["<a>"]), to_text(2.0)] == ["<a>", '["\\u003ca\\u003e"]', "2"]


@pytest.mark.parametrize(
    ("template", "argument", "expected"),
    [
        ("%02X", 10, "0A"),
        ("user-%d", 3, "user-3"),
        ("%05d", -42, "-0042"),
        ("%-5d|", 7, "7    |"),
        ("%#x", 255, "0xff"),
        ("%c", 65, "A"),
        ("%[1]d-%[1]d", 2, "2-2"),
        ("%08.2f", 2.5, "00002.50"),
        ("%v", 1234567.0, "1.234567e+06"),
        ("%q", 'a"\n', '"a\\"\\n"'),
        ("%d%%", 5, "5%"),
        ("%s", 1, "%!s(int=1)"),
        ("%d-%d", 1, "1-%!d(MISSING)"),
        ("plain", 1, "plain%!(EXTRA int=1)"),
    ],
)
def test_sprintf(template: str, argument: Value, expected: str) -> None:
    assert go_sprintf(template, argument) == expected


def test_sprintf_bounds_the_width() -> None:
    with pytest.raises(ExpressionError, match="limit"):
        go_sprintf("%999999999999d", 1)
