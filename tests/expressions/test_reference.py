from pathlib import Path

from tiphys.controller.expressions import limits
from tiphys.controller.expressions.expr.library import builtin_functions, methods, sprig_functions

REFERENCE = (Path(__file__).parents[2] / "docs/reference/conditions.md").read_text(encoding="utf-8")


def test_every_function_is_listed() -> None:
    names = [name.removeprefix("sprig.") for name in (*builtin_functions(), *sprig_functions(), *methods())]
    assert [name for name in names if f"`{name}`" not in REFERENCE] == []


def test_every_limit_is_stated() -> None:
    stated = {name: f" {value:,}" in REFERENCE for name, value in vars(limits).items() if name.startswith("MAX_")}
    assert [name for name, is_stated in stated.items() if not is_stated] == []
