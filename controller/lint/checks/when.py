"""Checks `when` conditions, as far as that can be done before their `{{...}}` variables are replaced."""

import re
from collections import ChainMap
from collections.abc import Iterator, MutableMapping, Sequence

from tiphys.controller.documents.findings import Finding, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.messages import quoted
from tiphys.controller.expressions.errors import ExpressionError, Failure
from tiphys.controller.expressions.tags import replace_tags
from tiphys.controller.expressions.when.condition import translated_shape
from tiphys.controller.expressions.when.tokens import tokenize
from tiphys.controller.lint.analysis.spec_index import CallSite, SpecIndex
from tiphys.controller.model.spec.workflow import Parameters, as_text

_PLACEHOLDER = "\0"  # Stands for a variable.
_QUOTED = re.compile(r"""['"](?:[^'"\\]++|\\.)*+['"]|\[[^\]]*+\]""", re.DOTALL)
_WORD_OPERATORS = re.compile(r"\b(and|or|in)\b", re.IGNORECASE)
# A variable beside a value, or where only an operator fits, may itself hold operators.
_MAY_HOLD_OPERATORS = re.compile(r"""[\w'")\]\0]\s*\0|\0\s*[\w'"(\[]""")
_TEXT_COMPARISON = re.compile(
    r"([\w.'\0-]++)\s*+(?:[=!][=~])\s*+([\w.'\0-]++)|([\w.\0-]++)\s++(?:in|IN)\s*+\((\s*+[^,)]*+)"
)
_NOT_TEXT = re.compile(r"\s*(-?[0-9.]+|true|false)\s*")
_PLAIN_WORD = re.compile(r"[a-zA-Z]\w*|[0-9]+")
_ALWAYS_PLAIN = re.compile(r"retries|workflow\.status|(lastRetry|(steps|tasks)\.[^.]+)\.(status|exitCode)")
_MAX_CHECKED_LENGTH = 10_000


def check_when_conditions(spec_index: SpecIndex) -> Iterator[Finding]:
    workflow_enums = _plain_enums("workflow", spec_index.spec.arguments)
    for site in spec_index.sites:
        # The branches of one choice share a variable, and one warning will do for them.
        no_warning_for = ChainMap(_plain_enums("inputs", site.template.inputs) if site.calls else {}, workflow_enums)
        for call in site.calls:
            if 0 < len(call.step.when) <= _MAX_CHECKED_LENGTH:
                yield from _check_when(spec_index, call, no_warning_for)


def _check_when(spec_index: SpecIndex, call: CallSite, no_warning_for: MutableMapping[str, None]) -> Iterator[Finding]:
    source = call.step.when
    where = (*call.where, "when")
    variables = list[str]()

    def placeholder(variable: str) -> str:
        variables.append(variable)
        return _PLACEHOLDER

    try:
        skeleton = replace_tags(source.replace(_PLACEHOLDER, " "), placeholder)
    except ExpressionError:
        return
    if skeleton.count(_PLACEHOLDER) != len(variables):  # Variables are nested.
        return
    # Quoted text is masked but keeps its length, so that a placeholder can be traced to its variable by position.
    masked = _QUOTED.sub(lambda found: "'" * len(found[0]), skeleton)
    if reason := _syntax_error(skeleton, masked):
        fix = "join comparisons such as a == b with && and ||, and quote text that is not a plain word"
        message = f"invalid 'when' expression {quoted(source)}: {reason}"
        yield spec_index.error_if_reachable(LintRule.INVALID_CONDITION, where, message, fix)
        return
    for position in _compared_as_text(masked):
        variable = variables[skeleton.count(_PLACEHOLDER, 0, position)]
        if variable not in no_warning_for and not _is_always_plain(call, variable):
            no_warning_for[variable] = None
            braced = "{{" + variable + "}}"
            message = (
                f"{braced} is not quoted, so a value that is empty or has a space, '-' or '.' breaks the condition"
            )
            yield warning(LintRule.UNQUOTED_TAG, where, message, f"write '{braced}'")


def _syntax_error(skeleton: str, masked: str) -> str:
    """Empty if some value of the variables would make it parse."""
    if _MAY_HOLD_OPERATORS.search(_WORD_OPERATORS.sub("&&", masked)):
        return ""
    values_are_known = _PLACEHOLDER not in masked
    error_with_numbers = _parse_error(skeleton.replace(_PLACEHOLDER, "1"), values_are_known)
    if error_with_numbers and _parse_error(skeleton.replace(_PLACEHOLDER, "x"), values_are_known):
        return error_with_numbers
    return ""


def _parse_error(text: str, values_are_known: bool) -> str:
    try:
        tokens = tokenize(text)
    except Failure as failure:
        return failure.reason.partition(" (hint")[0]
    if values_are_known and len(tokens) == 1 and not isinstance(tokens[0].value, bool):
        return "it is neither true nor false"
    try:
        translated_shape("".join(f"{token.symbol} " for token in tokens))
    except Failure as failure:
        if failure.position is None or failure.position >= len(tokens):
            return failure.reason
        unexpected = tokens[failure.position]
        return f"unexpected {quoted(text[unexpected.start : unexpected.end])}"
    return ""


def _compared_as_text(masked: str) -> Iterator[int]:
    """The positions of placeholders compared with text. Beside a number or boolean, quotes would be wrong."""
    for found in _TEXT_COMPARISON.finditer(masked):
        sides = (1, 2) if found[1] else (3, 4)
        if not any(_NOT_TEXT.fullmatch(found[side]) for side in sides):
            for side in sides:
                if _PLACEHOLDER in found[side]:
                    yield found.start(side) + found[side].index(_PLACEHOLDER)


def _is_always_plain(call: CallSite, variable: str) -> bool:
    """Whether every value of the variable is a plain word or number. An expression may bring its own quotes."""
    if variable.startswith("=") or _ALWAYS_PLAIN.fullmatch(variable):
        return True
    root, _, key = variable.partition(".")
    if root != "item":
        return False
    if sequence := call.step.with_sequence:
        return not sequence.format
    return _all_plain([item.get(key) if key and isinstance(item, dict) else item for item in call.step.with_items])


def _plain_enums(root: str, declared: Parameters) -> dict[str, None]:
    return {f"{root}.parameters.{each.name}": None for each in declared.parameters if _all_plain(each.enum or ())}


def _all_plain(values: Sequence[object]) -> bool:
    return bool(values) and all(isinstance(v, str | int) and _PLAIN_WORD.fullmatch(as_text(v)) for v in values)
