"""Matching nodes: to the NODE of `--assume` and `--expect`, and to the same step in another run."""

import fnmatch
import re
from enum import IntEnum

from tiphys.controller.model.state.workflow import Node

_ATTEMPT = re.compile(r"\(\d+\)")
_GROUP_OR_FIRST_ATTEMPT = re.compile(r"\[\d+\](?=\.)|\(0\)")
_PAIR = re.compile(r"((?:[^=()]|\([^()]*\))+)=(.*)", re.DOTALL)


class Match(IntEnum):
    """What a pattern matches in a node, from the loosest to the closest."""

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


def match_of(pattern: str, node: Node) -> Match:
    """An attempt also matches the names of its step."""
    names = {
        node.template: Match.TEMPLATE,
        **dict.fromkeys([node.position.step, node.caller.name, node.caller.display_name], Match.STEP),
        node.display_name: Match.DISPLAY_NAME,
        node.name: Match.NAME,
    }
    if "*" not in pattern or pattern in names:
        return names.get(pattern, Match.NONE)
    glob = pattern.replace("[", "[[]").replace("?", "[?]")  # Names are full of brackets.
    return Match.GLOB if any(name and fnmatch.fnmatchcase(name, glob) for name in names) else Match.NONE


def without_attempts(name: str) -> str:
    """The same for every attempt at a step, whichever template around it is retried."""
    return _ATTEMPT.sub("", name)


def step_identity(name: str) -> str:
    """The same after an edit has given a step a retryStrategy, or moved it to another group."""
    return _GROUP_OR_FIRST_ATTEMPT.sub("", name)
