"""The form and uniqueness of names."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tiphys.controller.documents.findings import Finding, Location
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.wording import quoted
from tiphys.controller.expressions.tags import OPEN
from tiphys.controller.model.spec.workflow import Parameter


class Form(NamedTuple):
    pattern: re.Pattern[str]
    advice: str


NODE_NAME = Form(
    re.compile(r"[a-zA-Z0-9][-a-zA-Z0-9]{0,127}"),
    "use at most 128 letters, digits and '-', starting with a letter or digit",
)
PARAMETER_NAME = Form(re.compile(r"[-a-zA-Z0-9_]+"), "use only letters, digits, '_' and '-'")

_TAG = re.compile(r"\{\{[^{}]*\}\}")


def check_names(named: Iterable[tuple[Location, str]], form: Form, tags_allowed: bool = False) -> Iterator[Finding]:
    seen = set[str]()
    for owner, name in named:
        if not name:
            yield Finding(LintRule.MISSING_FIELD, (*owner, "name"), "a name is required", "give it a name")
        elif (
            form is PARAMETER_NAME and not tags_allowed and form.pattern.fullmatch(_TAG.sub("x", name)) and OPEN in name
        ):
            message = "a tag in this name is not supported by Tiphys"
            yield Finding(LintRule.UNSUPPORTED, (*owner, "name"), message, "use a fixed name")
        elif not form.pattern.fullmatch(_TAG.sub("x", name) if tags_allowed else name):
            yield Finding(LintRule.INVALID_NAME, (*owner, "name"), f"the name {quoted(name)} is invalid", form.advice)
        elif name in seen:
            yield Finding(LintRule.DUPLICATE_NAME, (*owner, "name"), f"the name {quoted(name)} is not unique", "rename one")
        seen.add(name)


def check_parameter_names(parameters: list[Parameter], where: Location) -> Iterator[Finding]:
    if parameters:
        yield from check_names((((*where, "parameters", i), p.name) for i, p in enumerate(parameters)), PARAMETER_NAME)


def check_global_name(name: str, owner: Location) -> Iterator[Finding]:
    if name and OPEN not in name and not PARAMETER_NAME.pattern.fullmatch(name):
        yield Finding(LintRule.INVALID_NAME, (*owner, "globalName"), f"{quoted(name)} is invalid", PARAMETER_NAME.advice)
