"""`when` conditions, as far as they can be judged before their tags are replaced."""

import re
from collections import ChainMap
from collections.abc import Iterator, MutableMapping, Sequence

from tiphys.controller.documents.findings import Finding, warning
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.wording import quoted
from tiphys.controller.expressions.errors import ExpressionError, Failure
from tiphys.controller.expressions.tags import replace_tags
from tiphys.controller.expressions.when.condition import translated_shape
from tiphys.controller.expressions.when.tokens import tokenize
from tiphys.controller.lint.analysis.spec_index import CallSite, SpecIndex
from tiphys.controller.model.spec.workflow import Parameters, as_text

_HOLE = "\0"  # Stands for a tag.
_QUOTED = re.compile(r"""['"](?:[^'"\\]++|\\.)*+['"]|\[[^\]]*+\]""", re.DOTALL)
_WORD_OPERATORS = re.compile(r"\b(and|or|in)\b", re.IGNORECASE)
# A tag beside a value, or where only an operator fits, may itself hold operators.
_MAY_HOLD_OPERATORS = re.compile(r"""[\w'")\]\0]\s*\0|\0\s*[\w'"(\[]""")
_TEXT_COMPARISON = re.compile(
    r"([\w.'\0-]++)\s*+(?:[=!][=~])\s*+([\w.'\0-]++)|([\w.\0-]++)\s++(?:in|IN)\s*+\((\s*+[^,)]*+)"
)
_NOT_TEXT = re.compile(r"\s*(-?[0-9.]+|true|false)\s*")
_BARE_WORD = re.compile(r"[a-zA-Z]\w*|[0-9]+")
_ALWAYS_BARE = re.compile(r"retries|workflow\.status|(lastRetry|(steps|tasks)\.[^.]+)\.(status|exitCode)")
_LONGEST_EXAMINED = 10_000


def check_whens(spec_index: SpecIndex) -> Iterator[Finding]:
    of_the_workflow = _plain_enums("workflow", spec_index.spec.arguments)
    for site in spec_index.sites:
        # The branches of one choice share a tag, and one warning will do for them.
        excused = ChainMap(_plain_enums("inputs", site.template.inputs) if site.uses else {}, of_the_workflow)
        for use in site.uses:
            if 0 < len(use.step.when) <= _LONGEST_EXAMINED:
                yield from _check(spec_index, use, excused)


def _check(spec_index: SpecIndex, use: CallSite, excused: MutableMapping[str, None]) -> Iterator[Finding]:
    source, where, tags = use.step.when, (*use.where, "when"), list[str]()

    def hole(tag: str) -> str:
        tags.append(tag)
        return _HOLE

    try:
        skeleton = replace_tags(source.replace(_HOLE, " "), hole)
    except ExpressionError:
        return
    if skeleton.count(_HOLE) != len(tags):  # Tags are nested.
        return
    # Quoted text keeps its length and its holes' places, so that a hole can be traced to its tag.
    bare = _QUOTED.sub(lambda found: "'" * len(found[0]), skeleton)
    if reason := _syntax_error(skeleton, bare):
        fix = "join comparisons such as a == b with && and ||, and quote text that is not a plain word"
        yield spec_index.fault(LintRule.INVALID_CONDITION, where, f"invalid 'when' expression {quoted(source)}: {reason}", fix)
        return
    for position in _compared_as_text(bare):
        tag = tags[skeleton.count(_HOLE, 0, position)]
        if tag not in excused and not _is_always_bare(use, tag):
            excused[tag] = None
            message = (
                f"{{{{{tag}}}}} is not quoted, so a value that is empty or has a space, '-' or '.' breaks the condition"
            )
            yield warning(LintRule.UNQUOTED_TAG, where, message, f"write '{{{{{tag}}}}}'")


def _syntax_error(skeleton: str, bare: str) -> str:
    """Empty if some value of the tags would make it parse."""
    if _MAY_HOLD_OPERATORS.search(_WORD_OPERATORS.sub("&&", bare)):
        return ""
    reason = _parse(skeleton.replace(_HOLE, "1"), _HOLE not in bare)
    return reason and _parse(skeleton.replace(_HOLE, "x"), _HOLE not in bare) and reason


def _parse(text: str, values_are_known: bool) -> str:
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
        return f"unexpected {quoted(text[tokens[failure.position].start : tokens[failure.position].end])}"
    return ""


def _compared_as_text(bare: str) -> Iterator[int]:
    """The places of such holes. Quotes would break one that is compared with a number or a boolean."""
    for found in _TEXT_COMPARISON.finditer(bare):
        sides = (1, 2) if found[1] else (3, 4)
        if not any(_NOT_TEXT.fullmatch(found[side]) for side in sides):
            yield from (found.start(side) + found[side].index(_HOLE) for side in sides if _HOLE in found[side])


def _is_always_bare(use: CallSite, tag: str) -> bool:
    """Whether every value that the tag can take is a plain word or number. An expression may bring its own quotes."""
    if tag.startswith("=") or _ALWAYS_BARE.fullmatch(tag):
        return True
    root, _, key = tag.partition(".")
    if root != "item":
        return False
    if sequence := use.step.with_sequence:
        return not sequence.format
    return _all_bare([item.get(key) if key and isinstance(item, dict) else item for item in use.step.with_items])


def _plain_enums(root: str, declared: Parameters) -> dict[str, None]:
    return {f"{root}.parameters.{each.name}": None for each in declared.parameters if _all_bare(each.enum or ())}


def _all_bare(values: Sequence[object]) -> bool:
    return bool(values) and all(isinstance(v, str | int) and _BARE_WORD.fullmatch(as_text(v)) for v in values)
