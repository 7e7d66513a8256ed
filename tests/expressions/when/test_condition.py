import pytest

from tiphys.controller.expressions.cel.translation import Translation
from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.when import condition
from tiphys.controller.expressions.when.condition import evaluate_when


def test_no_condition_holds() -> None:
    assert evaluate_when("") is True


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" == heads", 'unexpected "==" at column 2'),
        ("heads ==", "unexpected end of expression at column 9"),
        ("two words == a", 'unexpected "words" at column 5'),
        ("(a == a) b", 'unexpected "b" at column 10'),
        ("true && abc > 1", '"abc" > 1: cannot compare a number with a string at column 13'),
        ("a $ b", "Invalid token: '$' (hint: try wrapping the affected expression in quotes (\")) at column 3"),
        ("heads", 'expected true or false, got "heads"'),
    ],
)
def test_errors(text: str, reason: str) -> None:
    with pytest.raises(ExpressionError) as caught:
        evaluate_when(text)
    assert str(caught.value) == f"Invalid 'when' expression '{text}': {reason}"


def test_texts_of_one_shape_are_translated_once(monkeypatch: pytest.MonkeyPatch) -> None:
    assert evaluate_when("a == a && 1 < 2")
    translations: list[Translation] = []
    monkeypatch.setattr(condition, "Translation", lambda: translations.append(Translation()))
    assert [evaluate_when(f"n{number} == 'n1' && {number} < 5") for number in range(3)] == [False, True, False]
    assert not translations
