"""A workflow's nodes as a tree, for `replay` and `run` alike."""

from collections import defaultdict
from collections.abc import Iterator

import click

from tiphys.controller.cli.render.style import brief, coloured, duration, mark
from tiphys.controller.cli.render.terminal import columns, printable
from tiphys.controller.model.phases import NEVER_RAN, NodeType
from tiphys.controller.model.state.workflow import Node, State

_LONGEST_NAME = 60


def report(state: State, now: int) -> Iterator[str]:
    yield headline(state, now)
    yield from (f"warning: {printable(warning)}" for warning in state.workflow.warnings)
    if state.nodes:
        yield from tree(list(branches(state)), now)
    yield from (f"output {printable(name)}: {brief(value, 200)}" for name, value in state.global_outputs.items())


def headline(state: State, now: int) -> str:
    name = click.style(printable(f"{state.workflow.namespace}/{state.workflow.name}"), bold=True)
    elapsed = "" if state.started is None else f" after {duration((state.finished_at or now) - state.started)}"
    message = state.message and f": {printable(state.message)}"
    return f"{name} {coloured(state.phase, state.phase)}{elapsed}{message}"


def tree(rows: list[tuple[str, Node]], now: int) -> Iterator[str]:
    return columns([("STEP", "TEMPLATE", "PHASE", "DURATION", "MESSAGE"), *(_cells(*row, now) for row in rows)])


def _cells(guides: str, node: Node, now: int) -> tuple[str, ...]:
    return (
        f"{guides}{mark(node.phase)} {brief(node.display_name, _LONGEST_NAME)}",
        brief(node.template, _LONGEST_NAME),
        coloured(node.phase, node.phase),
        "" if node.phase in NEVER_RAN else duration((node.finished_at or now) - node.started),
        printable(node.message),
    )


def branches(state: State) -> Iterator[tuple[str, Node]]:
    """Each node with the guide lines that lead to it, depth first. Nesting may go deeper than Python's stack."""
    under: dict[Node | None, list[Node]] = defaultdict(list)
    for node in state.nodes.values():
        if node.type is not NodeType.STEP_GROUP or (node.failed and not node.members):
            under[_shown_under(state, node)].append(node)
    stack = [("", "", node) for node in reversed(under[None])]
    while stack:
        guides, indent, node = stack.pop()
        yield guides, node
        for from_last, child in enumerate(reversed(under.get(node, ()))):
            stack.append(
                (indent + "├─ ", indent + "│  ", child) if from_last else (indent + "└─ ", indent + "   ", child)
            )


def _shown_under(state: State, node: Node) -> Node | None:
    """A hook hangs from its subject. Step groups are left out, as their numbers say nothing."""
    above = state.nodes[node.position.hook_of] if node.position.hook else node.parent
    return above.parent if above and above.type is NodeType.STEP_GROUP else above
