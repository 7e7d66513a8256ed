"""Expressions that are random or read the clock.

Argo evaluates those outside `templates` once, and saves the values in the Workflow's spec. Here each gets a numbered
comment instead, from which its seed follows, so that it has one value for every step and also after `argo retry`.
"""

import contextlib
import itertools
import re
import zlib
from datetime import datetime
from typing import Any

from tiphys.controller.expressions.errors import ExpressionError
from tiphys.controller.expressions.expr.expression import Expression, parse_expr
from tiphys.controller.expressions.tags import CLOSE, OPEN, find_tags, replace_tags
from tiphys.controller.model.events.workflow import WorkflowAdmitted

_MARK = re.compile(r"/\*once \d+\*/")
_SET_LATER = ("status", "failures", "duration", "outputs")


def is_changeable(text: str) -> bool:
    return any(map(_changeable_in, find_tags(text)))


def mark_of(source: str) -> str:
    """Empty unless the expression has one value for the whole workflow."""
    return found[0] if (found := _MARK.match(source)) else ""


def tag_for(source: str) -> str:
    """A tag ends at its first two closing braces."""
    return f"{OPEN}={source}{' ' if source.endswith('}') else ''}{CLOSE}"


def creation_seconds(workflow: WorkflowAdmitted) -> float:
    """Kubernetes drops the fraction, without which two workflows could make one name from the time."""
    return datetime.fromisoformat(workflow.created).timestamp() + zlib.crc32(workflow.uid.encode()) / 2**32


def with_marks(workflow: WorkflowAdmitted) -> Any:
    """Its spec. Under a `workflowTemplateRef` Argo saves nothing, and only the arguments are marked."""
    numbers = itertools.count()

    def marked_tag(tag: str) -> str | None:
        if (expression := _changeable_in(tag)) and all(map(_is_known_at_start, expression.paths)):
            return tag_for(f"/*once {next(numbers)}*/{tag[1:]}")
        return None

    def marked(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: marked(value[key]) for key in value}
        if isinstance(value, list):
            return [marked(each) for each in value]
        return replace_tags(value, marked_tag) if isinstance(value, str) and is_changeable(value) else value

    spec = workflow.spec
    fields = {"arguments"} if (workflow.written or {}).get("workflowTemplateRef") else spec.keys() - {"templates"}
    return spec | {field: marked(spec[field]) for field in sorted(spec.keys() & fields)}


def _changeable_in(tag: str) -> Expression | None:
    with contextlib.suppress(ExpressionError):
        if tag.startswith("=") and ((expression := parse_expr(tag[1:])).is_random or expression.reads_clock):
            return expression
    return None


def _is_known_at_start(path: tuple[str, ...]) -> bool:
    return path[0] == "workflow" and len(path) > 1 and path[1] not in _SET_LATER
