"""Checks `{{...}}` variables and expressions: that they parse, and that what they read exists."""

import functools
import re
from collections.abc import Iterator
from dataclasses import replace

from tiphys.controller.documents.findings import FieldPath, Finding, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.messages import did_you_mean, quoted
from tiphys.controller.documents.schema_check import SchemaCheck
from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.expr import syntax
from tiphys.controller.expressions.expr.expression import KNOWN_ROOTS, Expression, parse_expr
from tiphys.controller.expressions.tags import OPEN, find_tags
from tiphys.controller.lint.analysis.partial_eval import path_of
from tiphys.controller.lint.analysis.spec_index import SpecIndex
from tiphys.controller.lint.analysis.variable_scopes import MissingVariable, VariableScopes, VariableSite
from tiphys.controller.lint.checks.expressions import invalid_expression

# Any other `{{...}}` may belong to another language, and stays as it is.
_CHECKED_PREFIXES = ("item.", "steps.", "tasks.", "inputs.", "pod.", "workflow.")
# Argo's validation lets pass whatever starts like one of these.
_ADMITTED_PREFIXES = ("steps.name", "tasks.name", "workflow.duration", "workflow.scheduledTime")
_ROOTS = KNOWN_ROOTS | {"retries"}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in")


def check_variables(spec_index: SpecIndex, schema_check: SchemaCheck, scopes: VariableScopes) -> Iterator[Finding]:
    for where, text in schema_check.texts_with_variables:
        read_at, field = _locate(spec_index, where)
        if field[:1] == ("inputs",) and {"raw", "description", "enum"}.isdisjoint(field):
            yield from _check_input_default(scopes, text, where, read_at)
        if _keeps_unresolved_variables(read_at, field):
            continue
        findings = list[Finding]()
        for variable in dict.fromkeys(find_tags(text)):
            if variable.startswith("="):
                findings += _check_expression(spec_index, scopes, variable[1:], where, read_at)
            elif _argo_resolves_variables(read_at, field):
                findings += _check_variable(spec_index, scopes, variable, text, where, read_at)
        is_looked_up = field in (("entrypoint",), ("template",), ("name",))  # Argo's validation rejects such a name.
        yield from (replace(each, refuses=True) if is_looked_up else each for each in findings)
    for where, source in schema_check.expressions:
        if OPEN not in source:
            yield from _check_expression(spec_index, scopes, source, where, _locate(spec_index, where)[0])


def _locate(spec_index: SpecIndex, where: FieldPath) -> tuple[VariableSite, FieldPath]:
    """The field's scope, and its path from the step, template or spec around it: empty if it is outside the spec."""
    site, call = spec_index.enclosing_sites(where)
    owner = (call or site or spec_index).where
    field = where[len(owner) :] if where[: len(owner)] == owner else ()
    return VariableSite(site, call, in_hook=field[:1] == ("hooks",), in_expression=False), field


def _argo_resolves_variables(read_at: VariableSite, field: FieldPath) -> bool:
    """In a steps or DAG template, Argo checks only the variables in its steps, its `dag` and its outputs."""
    if read_at.site is None:
        return False
    return read_at.call is not None or read_at.site.body not in ("steps", "dag") or field[0] in ("dag", "outputs")


def _keeps_unresolved_variables(read_at: VariableSite, field: FieldPath) -> bool:
    """Whether a variable that cannot be replaced in this field is simply left as it is."""
    if not field or field[0] == "inputs" or field[-1] == "description":
        return True
    return read_at.site is None and (field[0] == "arguments" or field[:2] == ("workflowMetadata", "annotations"))


def _check_input_default(
    scopes: VariableScopes, text: str, where: FieldPath, read_at: VariableSite
) -> Iterator[Finding]:
    """Every caller may override it, so Argo rejects a bad variable only in a leaf's `default`."""
    report = Finding if where[-1] == "default" and read_at.site and read_at.site.is_leaf else warning
    for variable in dict.fromkeys(find_tags(text)):
        if variable.startswith(_CHECKED_PREFIXES) and (missing := scopes.why_missing(variable, read_at)):
            yield report(LintRule.UNKNOWN_VARIABLE, where, _unresolved(variable, missing), missing.fix)


def _unresolved(variable: str, missing: MissingVariable) -> str:
    return f"failed to resolve {{{{{variable[:200]}}}}}: {missing.reason}"


def _check_variable(
    spec_index: SpecIndex, scopes: VariableScopes, variable: str, text: str, where: FieldPath, read_at: VariableSite
) -> Iterator[Finding]:
    if variable == "item" and read_at.call and not read_at.call.step.loops and not read_at.call.site.inlined_in:
        message = "{{item}} stays as it is, since this step does not loop"
        yield warning(LintRule.UNKNOWN_VARIABLE, where, message, "add withItems, withParam or withSequence")
    if variable.startswith(_CHECKED_PREFIXES) and (missing := scopes.why_missing(variable, read_at)):
        message = _unresolved(variable, missing)
        if missing.is_too_early:
            is_admitted = missing.is_admitted and not _begins_an_argument(variable, text, where)
            report = spec_index.error_if_reachable if is_admitted else spec_index.refusal_if_reachable
            yield report(LintRule.EARLY_REFERENCE, where, message, missing.fix)
        else:
            is_admitted = missing.is_admitted or variable.startswith(_ADMITTED_PREFIXES)
            yield Finding(LintRule.UNKNOWN_VARIABLE, where, message, missing.fix, refuses=not is_admitted)


def _begins_an_argument(variable: str, text: str, where: FieldPath) -> bool:
    """Only there does Argo's validation require a task to depend on the one that it reads."""
    is_argument = where[-4:-3] == ("arguments",) and where[-1] in ("value", "from")
    return is_argument and variable.startswith("tasks.") and text.startswith(OPEN + variable)


def _check_expression(
    spec_index: SpecIndex, scopes: VariableScopes, source: str, where: FieldPath, read_at: VariableSite
) -> Iterator[Finding]:
    try:
        expression = parse_expr(source)
    except ExpressionError as error:
        yield invalid_expression(spec_index, error, where)
        return
    if unknown := next((path[0] for path in expression.required_paths if path[0] not in _ROOTS), None):
        message = f"unknown name {quoted(unknown)} in {quoted(source.strip())}"
        fix = _fix_for_unknown_name(unknown, source)
        yield spec_index.error_if_reachable(LintRule.UNKNOWN_VARIABLE, where, message, fix)
        return
    for path in expression.required_paths:
        name = ".".join(path)
        # Only a warning: a variable that is missing is nil, which a working expression may rely on.
        if missing := scopes.why_missing(name, read_at._replace(in_expression=True)):
            rule = LintRule.EARLY_REFERENCE if missing.is_too_early else LintRule.UNKNOWN_VARIABLE
            yield warning(rule, where, f"{name} has no value: {missing.reason}", missing.fix)
    for name in _compared_with_numbers(expression):
        message = f"{name} is a string, so it never equals a number or a boolean and cannot be ordered against one"
        yield warning(LintRule.STRING_COMPARISON, where, message, f"write asInt({name}), or quote the other side")


def _fix_for_unknown_name(name: str, source: str) -> str:
    if re.search(rf"\w-{re.escape(name)}", source):
        return "a name with a hyphen needs brackets, as in steps['my-step'].status"
    return did_you_mean(name, _ROOTS, f"if it is text, quote it: '{name}'")


@functools.lru_cache(16)
def _compared_with_numbers(expression: Expression) -> list[str]:
    found = []
    for node in syntax.walk(expression.tree):
        if isinstance(node, syntax.Binary) and node.operator in _COMPARISONS:
            for variable, other in ((node.left, node.right), (node.right, node.left)):
                path = path_of(variable)
                values = other.items if isinstance(other, syntax.Array) else (other,)
                if path in expression.paths and path[0] != "item" and values and all(map(_is_number, values)):
                    found.append(".".join(path))
    return list(dict.fromkeys(found))


def _is_number(node: syntax.SyntaxNode) -> bool:
    node = node.operand if isinstance(node, syntax.Unary) else node
    return isinstance(node, syntax.Literal) and isinstance(node.value, int | float)
