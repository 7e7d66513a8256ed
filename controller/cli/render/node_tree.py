"""A workflow's nodes as a tree, for `replay` and `run` alike."""

from collections import defaultdict
from collections.abc import Iterator

import click

from tiphys.controller.cli.render.style import coloured, format_duration, phase_symbol, truncated
from tiphys.controller.cli.render.terminal import align_columns, printable
from tiphys.controller.model.phases import NEVER_RAN, NodeType
from tiphys.controller.model.state.workflow import Node, State

_MAX_NAME_LENGTH = 60


def status_lines(state: State, now: int) -> Iterator[str]:
    yield headline(state, now)
    yield from (f"warning: {printable(warning)}" for warning in state.workflow.warnings)
    if state.nodes:
        yield from tree_lines(list(tree_rows(state)), now)
    yield from (f"output {printable(name)}: {truncated(value, 200)}" for name, value in state.global_outputs.items())


def headline(state: State, now: int) -> str:
    name = click.style(printable(f"{state.workflow.namespace}/{state.workflow.name}"), bold=True)
    elapsed = "" if state.started is None else f" after {format_duration((state.finished_at or now) - state.started)}"
    message = state.message and f": {printable(state.message)}"
    return f"{name} {coloured(state.phase, state.phase)}{elapsed}{message}"


def tree_lines(rows: list[tuple[str, Node]], now: int) -> Iterator[str]:
    return align_columns([("STEP", "TEMPLATE", "PHASE", "DURATION", "MESSAGE"), *(_cells(*row, now) for row in rows)])


def _cells(guides: str, node: Node, now: int) -> tuple[str, ...]:
    return (
        f"{guides}{phase_symbol(node.phase)} {truncated(node.display_name, _MAX_NAME_LENGTH)}",
        truncated(node.template, _MAX_NAME_LENGTH),
        coloured(node.phase, node.phase),
        "" if node.phase in NEVER_RAN else format_duration((node.finished_at or now) - node.started),
        printable(node.message),
    )


def tree_rows(state: State) -> Iterator[tuple[str, Node]]:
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
            branch, continuation = ("├─ ", "│  ") if from_last else ("└─ ", "   ")
            stack.append((indent + branch, indent + continuation, child))


def _shown_under(state: State, node: Node) -> Node | None:
    """A hook is shown under the node that it belongs to. Step groups are left out, as their numbers say nothing."""
    above = state.nodes[node.position.hook_of] if node.position.hook else node.parent
    return above.parent if above and above.type is NodeType.STEP_GROUP else above
