"""Which nodes a user's word means, and which nodes of two runs are the same step."""

import fnmatch
import re
from enum import IntEnum

from tiphys.controller.model.state.workflow import Node

_ATTEMPT = re.compile(r"\(\d+\)")
_GROUP_OR_FIRST_ATTEMPT = re.compile(r"\[\d+\](?=\.)|\(0\)")
_PAIR = re.compile(r"((?:[^=()]|\([^()]*\))+)=(.*)", re.DOTALL)


class Fit(IntEnum):
    NONE = 0
    GLOB = 1
    TEMPLATE = 2
    STEP = 3
    DISPLAY_NAME = 4
    NAME = 5


def split_pair(text: str) -> tuple[str, str]:
    """`NODE=REST`. A loop's item, in parentheses, may hold `=` itself. The node is "" if there is none."""
    match = _PAIR.fullmatch(text)
    return (match[1], match[2]) if match else ("", text)


def fit(pattern: str, node: Node) -> Fit:
    """An attempt also answers to the names of the step that it is an attempt at."""
    names = {
        node.template: Fit.TEMPLATE,
        **dict.fromkeys([node.position.step, node.caller.name, node.caller.display_name], Fit.STEP),
        node.display_name: Fit.DISPLAY_NAME,
        node.name: Fit.NAME,
    }
    if "*" not in pattern or pattern in names:
        return names.get(pattern, Fit.NONE)
    glob = pattern.replace("[", "[[]").replace("?", "[?]")  # Names are full of brackets.
    return Fit.GLOB if any(name and fnmatch.fnmatchcase(name, glob) for name in names) else Fit.NONE


def lineage(name: str) -> str:
    """The same for every attempt at a step, whichever template around it is retried."""
    return _ATTEMPT.sub("", name)


def identity(name: str) -> str:
    """The same after an edit has given a step a retryStrategy, or moved it to another group."""
    return _GROUP_OR_FIRST_ATTEMPT.sub("", name)
