"""Tags and expressions: that they parse, and that what they read exists."""

import functools
import re
from collections.abc import Iterator

from tiphys.controller.documents.findings import Finding, Location, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.schema_check import SchemaCheck
from tiphys.controller.documents.wording import nearest, quoted
from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.expr import syntax
from tiphys.controller.expressions.expr.expression import KNOWN_ROOTS, Expression, parse_expr
from tiphys.controller.expressions.tags import OPEN, find_tags
from tiphys.controller.lint.analysis.partial_eval import path_of
from tiphys.controller.lint.analysis.spec_index import SpecIndex
from tiphys.controller.lint.analysis.variable_scopes import MissingVariable, Scopes, VariableSite

# Any other tag may belong to another language, and stays as it is.
_CHECKED_PREFIXES = ("item.", "steps.", "tasks.", "inputs.", "pod.", "workflow.")
_ROOTS = KNOWN_ROOTS | {"retries"}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in")


def check_references(spec_index: SpecIndex, survey: SchemaCheck, scopes: Scopes) -> Iterator[Finding]:
    for where, text in survey.tagged:
        place, field = _place(spec_index, where)
        if field[:1] == ("inputs",) and {"raw", "description", "enum"}.isdisjoint(field):
            yield from _input_default(scopes, text, where, place)
        if _is_data(place, field):
            continue
        for tag in dict.fromkeys(find_tags(text)):
            if tag.startswith("="):
                yield from _expression(spec_index, scopes, tag[1:], where, place)
            elif place.site and (
                place.use or place.site.body not in ("steps", "dag") or field[0] in ("dag", "outputs")
            ):
                yield from _tag(spec_index, scopes, tag, where, place)
    for where, source in survey.expressions:
        if OPEN not in source:
            yield from _expression(spec_index, scopes, source, where, _place(spec_index, where)[0])


def _place(spec_index: SpecIndex, where: Location) -> tuple[VariableSite, Location]:
    """Also the path from the step, template or spec to the field; none if it is outside the spec."""
    site, use = spec_index.place_of(where)
    owner = (use or site or spec_index).where
    field = where[len(owner) :] if where[: len(owner)] == owner else ()
    return VariableSite(site, use, field[:1] == ("hooks",), False), field


def _is_data(place: VariableSite, field: Location) -> bool:
    """Text in which a tag that cannot be replaced is simply left."""
    if not field or field[0] == "inputs" or field[-1] == "description":
        return True
    return place.site is None and field[0] == "arguments"


def _input_default(scopes: Scopes, text: str, where: Location, place: VariableSite) -> Iterator[Finding]:
    """Every caller may override it, so Argo rejects a bad tag only in a leaf's `default`."""
    report = Finding if where[-1] == "default" and place.site and place.site.is_leaf else warning
    for tag in dict.fromkeys(find_tags(text)):
        if tag.startswith(_CHECKED_PREFIXES) and (absence := scopes.absence(tag, place)):
            yield report(LintRule.UNKNOWN_VARIABLE, where, _unresolved(tag, absence), absence.fix)


def _unresolved(tag: str, absence: MissingVariable) -> str:
    return f"failed to resolve {{{{{tag[:200]}}}}}: {absence.reason}"


def _tag(spec_index: SpecIndex, scopes: Scopes, tag: str, where: Location, place: VariableSite) -> Iterator[Finding]:
    if tag == "item" and place.use and not place.use.step.loops and not place.use.site.holder:
        message = "{{item}} stays as it is, since this step does not loop"
        yield warning(LintRule.UNKNOWN_VARIABLE, where, message, "add withItems, withParam or withSequence")
    if tag.startswith(_CHECKED_PREFIXES) and (absence := scopes.absence(tag, place)):
        message = _unresolved(tag, absence)
        if absence.is_too_early:
            yield spec_index.fault(LintRule.EARLY_REFERENCE, where, message, absence.fix)
        else:
            yield Finding(LintRule.UNKNOWN_VARIABLE, where, message, absence.fix)


def _expression(
    spec_index: SpecIndex, scopes: Scopes, source: str, where: Location, place: VariableSite
) -> Iterator[Finding]:
    try:
        expression = parse_expr(source)
    except ExpressionError as error:
        yield spec_index.fault(LintRule.INVALID_CONDITION, where, str(error), "correct it; docs/reference/conditions.md has the syntax")
        return
    if unknown := next((path[0] for path in expression.required_paths if path[0] not in _ROOTS), None):
        message = f"unknown name {quoted(unknown)} in {quoted(source.strip())}"
        yield spec_index.fault(LintRule.UNKNOWN_VARIABLE, where, message, _advice_on_name(unknown, source))
        return
    for path in expression.required_paths:
        # A variable that is missing is nil, which a working expression may rely on.
        if absence := scopes.absence(name := ".".join(path), place._replace(in_expression=True)):
            rule = LintRule.EARLY_REFERENCE if absence.is_too_early else LintRule.UNKNOWN_VARIABLE
            yield warning(rule, where, f"{name} has no value: {absence.reason}", absence.fix)
    for name in _compared_with_numbers(expression):
        message = f"{name} is a string, so it never equals a number or a boolean and cannot be ordered against one"
        yield warning(LintRule.STRING_COMPARISON, where, message, f"write asInt({name}), or quote the other side")


def _advice_on_name(name: str, source: str) -> str:
    if re.search(rf"\w-{re.escape(name)}", source):
        return "a name with a hyphen needs brackets, as in steps['my-step'].status"
    return nearest(name, _ROOTS, f"if it is text, quote it: '{name}'")


@functools.lru_cache(16)
def _compared_with_numbers(expression: Expression) -> list[str]:
    found = []
    for node in syntax.walk(expression.tree):
        if isinstance(node, syntax.Binary) and node.operator in _COMPARISONS:
            for variable, other in ((node.left, node.right), (node.right, node.left)):
                path, values = path_of(variable), other.items if isinstance(other, syntax.Array) else (other,)
                if path in expression.paths and path[0] != "item" and values and all(map(_is_number, values)):
                    found.append(".".join(path))
    return list(dict.fromkeys(found))


def _is_number(node: syntax.Node) -> bool:
    node = node.operand if isinstance(node, syntax.Unary) else node
    return isinstance(node, syntax.Literal) and isinstance(node.value, int | float)
