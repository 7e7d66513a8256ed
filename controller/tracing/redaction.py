"""Keeping parameters' values and steps' output out of spans, which more people can read than can read the log."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from tiphys.controller.audit.timing.stages import NodeTiming, Stage
from tiphys.controller.model.state.workflow import Node, State

_MIN_HIDDEN_LENGTH = 4  # A shorter value would be found in any text.
_MAX_TEXT_LENGTH = 1000
_HIDDEN = "…"
_REASON = re.compile(r"([A-Z][a-z]+)+")  # As Kubernetes writes them, such as ImagePullBackOff.
_LOCK = re.compile(r"lock [^/]+/\w+/(.+)")


def task_name(node: NodeTiming) -> str:
    """Unlike its display name, this holds no loop's item, and is the same in every run."""
    return node.position.hook or node.position.step or node.template or str(node.type)


def reason_of(stage: Stage) -> str:
    return stage.detail if _REASON.fullmatch(stage.detail) else ""


class Redactor:
    """For the texts of one workflow."""

    def __init__(self, state: State) -> None:
        self._state = state

    def without_values(self, text: str, node: Node | None) -> str:
        """A cause quotes Kubernetes, which in turn may quote a parameter, such as an image's name."""
        values = set(self._workflow_values)
        while node:
            values.update(each.value or "" for each in node.inputs)
            if item := node.position.item:
                values.add(node.name.removeprefix(node.position.parent).partition(f"({item.index}:")[2][:-1])
            node = node.parent
        for value in sorted(values, key=lambda each: (-len(each), each)):
            if len(value) >= _MIN_HIDDEN_LENGTH:
                text = text.replace(value, _HIDDEN)
        return text[:_MAX_TEXT_LENGTH]

    def lock_name(self, stage: Stage) -> str:
        """Empty unless the spec has the name as it is, with no variable in it."""
        found = _LOCK.fullmatch(stage.detail)
        is_literal = found and (found[1] in self._lock_words or self._lock_words.issuperset(found[1].split("/")))
        return stage.detail.removeprefix("lock ") if is_literal else ""

    @cached_property
    def _workflow_values(self) -> set[str]:
        state = self._state
        arguments = state.workflow.spec.get("arguments") if isinstance(state.workflow.spec, dict) else None
        return {*_strings_under("value", arguments), *state.parameters.values(), *state.global_outputs.values()}

    @cached_property
    def _lock_words(self) -> set[str]:
        return set(_strings_under("synchronization", [self._state.workflow.spec, self._state.workflow_templates]))


def _strings_under(key: str, value: Any, is_under: bool = False) -> Iterator[str]:
    """A recorded spec was never validated, so it may have any shape."""
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _strings_under(key, each, is_under or name == key)
    elif isinstance(value, list):
        for each in value:
            yield from _strings_under(key, each, is_under)
    elif is_under:
        yield str(value)
