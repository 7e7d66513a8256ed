"""Checks durations and whole numbers with the parsers that the engine will use on them."""

from collections.abc import Callable, Iterator

from tiphys.controller.documents.findings import FieldPath, Finding
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.spec.quantities import duration, integer
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.lint.analysis.spec_index import SpecIndex

_FIXES: dict[Callable[[str, str], int], str] = {
    integer: "write a whole number",
    duration: "write a duration such as 90s or 1h30m",
}


def check_quantity(
    spec_index: SpecIndex, parser: Callable[[str, str], int], text: str | None, where: FieldPath
) -> Iterator[Finding]:
    """Text that holds a variable is not checked."""
    if text and OPEN not in text:
        try:
            parser(text, "it")
        except SpecError as error:
            yield spec_index.error_if_reachable(LintRule.INVALID_VALUE, where, str(error)[:300], _FIXES[parser])
