"""Reports an expression that does not parse."""

import re

from tiphys.controller.documents.findings import FieldPath, Finding
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.lint.analysis.spec_index import SpecIndex

# Tiphys has every other function that Argo has.
_UNSUPPORTED_CALL = re.compile(r"': unsupported (function sprig\.|method [A-Z])")


def invalid_expression(spec_index: SpecIndex, error: ExpressionError, where: FieldPath) -> Finding:
    """One that may work on Argo is refused, so that the workflow does not stop halfway for want of a function."""
    report = spec_index.refusal_if_reachable if _UNSUPPORTED_CALL.search(str(error)) else spec_index.error_if_reachable
    fix = "correct it; docs/reference/conditions.md has the syntax"
    return report(LintRule.INVALID_CONDITION, where, str(error), fix)
