"""Checks the format and uniqueness of names."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tiphys.controller.documents.findings import FieldPath, Finding, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.messages import quoted
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.model.spec.workflow import Parameter


class NameFormat(NamedTuple):
    """What one kind of name must look like, and the fix to suggest for one that does not."""

    pattern: re.Pattern[str]
    advice: str


NODE_NAME = NameFormat(
    re.compile(r"[a-zA-Z0-9][-a-zA-Z0-9]{0,127}"),
    "use at most 128 letters, digits and '-', starting with a letter or digit",
)
PARAMETER_NAME = NameFormat(re.compile(r"[-a-zA-Z0-9_]+"), "use only letters, digits, '_' and '-'")

_VARIABLE = re.compile(r"\{\{[^{}]*\}\}")


def check_names(
    named: Iterable[tuple[FieldPath, str]], name_format: NameFormat, variables_allowed: bool = False
) -> Iterator[Finding]:
    """Each name comes with the path of what it names. The names must differ from each other."""
    seen = set[str]()
    for owner, name in named:
        has_variable = OPEN in name
        is_well_formed = name_format.pattern.fullmatch(_VARIABLE.sub("x", name) if has_variable else name)
        if not name:
            yield Finding(LintRule.MISSING_FIELD, (*owner, "name"), "a name is required", "give it a name")
        elif has_variable and not variables_allowed and is_well_formed and name_format is PARAMETER_NAME:
            message = "a tag in this name is not supported by Tiphys"
            yield Finding(LintRule.UNSUPPORTED, (*owner, "name"), message, "use a fixed name")
        elif not is_well_formed or (has_variable and not variables_allowed):
            message = f"the name {quoted(name)} is invalid"
            yield Finding(LintRule.INVALID_NAME, (*owner, "name"), message, name_format.advice)
        elif name in seen:
            message = f"the name {quoted(name)} is not unique"
            yield Finding(LintRule.DUPLICATE_NAME, (*owner, "name"), message, "rename one")
        seen.add(name)


def check_parameter_names(parameters: list[Parameter], where: FieldPath) -> Iterator[Finding]:
    if parameters:
        named = [((*where, "parameters", index), parameter.name) for index, parameter in enumerate(parameters)]
        yield from check_names(named, PARAMETER_NAME)


def check_global_name(name: str, owner: FieldPath) -> Iterator[Finding]:
    if name and OPEN not in name and not PARAMETER_NAME.pattern.fullmatch(name):
        message = f"{quoted(name)} is invalid"
        yield Finding(LintRule.INVALID_NAME, (*owner, "globalName"), message, PARAMETER_NAME.advice)


def argo_3_spelling(where: FieldPath, successor: str) -> Finding:
    message = "this is Argo 3's spelling, which Tiphys honours and Argo 4 ignores"
    return warning(LintRule.ARGO_3_SPELLING, where, message, f"make it an item of {successor}")
