"""The hooks that a node has in the spec and that did not run. They are in no status, and so in no timeline."""

import re
from collections.abc import Container, Iterator
from typing import NamedTuple

from tiphys.controller.audit.explain.explanation import Explainer, Explanation
from tiphys.controller.audit.explain.recorded.index import RecordedIndex
from tiphys.controller.audit.explain.recorded.infer import Inferences
from tiphys.controller.audit.explain.recorded.spec_lookup import RecordedSpec
from tiphys.controller.audit.history import History
from tiphys.controller.model.names import hook_name
from tiphys.controller.model.phases import NEVER_RAN, NodeType
from tiphys.controller.model.state.workflow import State

NOT_FIRED = "NotFired"

_HOOK = re.compile(r"(.+)\.(?:onExit|hooks\.[^.]+)", re.DOTALL)


class UnfiredHook(NamedTuple):
    owner: str
    explanation: Explanation  # Its `node` is the name that the hook would have had.


def unfired_hooks(history: History, state: State, explainer: Explainer, drawn: Container[str]) -> list[UnfiredHook]:
    """Of the nodes that have started. `drawn` are the nodes that have ever been in the status."""
    found = _of_recorded_run(history, state) if state.recorded else _of_own_run(state, explainer, drawn)
    return [hook for hook in found if hook.explanation.node not in drawn]


def _of_own_run(state: State, explainer: Explainer, drawn: Container[str]) -> Iterator[UnfiredHook]:
    for name in dict.fromkeys(name for tier in explainer.aliases() for name in tier if name not in drawn):
        if (found := _HOOK.fullmatch(name)) and _has_run(state, found[1]):
            yield UnfiredHook(found[1], explainer.explain(name))


def _of_recorded_run(history: History, state: State) -> Iterator[UnfiredHook]:
    """Its explainer knows only the nodes that Argo showed, and has the reason among the notes on the hook's owner."""
    spec = RecordedSpec(state)
    owners = [
        name for name, node in state.nodes.items() if node.type is not NodeType.TASK_GROUP and spec.hooks_of(node)
    ]
    if not owners:
        return
    index = RecordedIndex(history)
    inferences = Inferences(index)
    for owner in (index.state.nodes[name] for name in owners if _has_run(state, name)):
        fired = {hook.position.hook for hook in index.nodes[owner.name].hooks}
        names = [hook_name(owner.name, hook) for hook in spec.hooks_of(state.nodes[owner.name]) if hook not in fired]
        reasons = (link for link in inferences.hooks(owner) if link.basis == "inferred")
        for name, reason in zip(names, reasons, strict=True):
            yield UnfiredHook(owner.name, Explanation(name, f"{name} has not run.", (reason,)))


def _has_run(state: State, name: str) -> bool:
    return name in state.nodes and state.nodes[name].phase not in NEVER_RAN
