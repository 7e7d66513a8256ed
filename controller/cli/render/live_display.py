"""What `tiphys run` shows: the steps' output, with a live tree below it on a terminal, and plain lines elsewhere."""

import contextlib
import itertools
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import anyio
from rich.console import Console
from rich.live import Live
from rich.segment import Segment, Segments
from rich.text import Text

from tiphys.controller.cli.render.node_tree import branches, headline, report, tree
from tiphys.controller.cli.render.style import brief, coloured, mark
from tiphys.controller.cli.render.terminal import echo_lines, note, printable
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.state.workflow import Node, State
from tiphys.controller.service.runtime import EffectRequest
from tiphys.controller.service.workers.pool import wall_clock

_SECONDS_A_FRAME = 0.1
_SECONDS_A_NODE = 0.0001  # A frame walks every node, so large workflows get fewer.
_FEW_NODES = 100
_INTEREST = (Phase.RUNNING, Phase.ERROR, Phase.FAILED, Phase.PENDING)
_WORTH_A_LINE = frozenset({NodeType.POD, NodeType.HTTP, NodeType.SUSPEND, NodeType.SKIPPED})


class Display:
    def __init__(self) -> None:
        self.change = anyio.Event()  # Set, and replaced, whenever a workflow moves on.
        self._states: dict[str, State] = {}
        self._seen: dict[str, int] = {}  # How many of each workflow's nodes.
        self._unreported: dict[str, list[Node]] = {}
        self._console = Console(markup=False, emoji=False, highlight=False)
        self._can_be_live = sys.stdout.isatty() and not self._console.is_dumb_terminal
        self._live: Live | None = None

    @contextlib.contextmanager
    def showing(self, states: list[State]) -> Iterator[None]:
        self._states = {state.workflow.uid: state for state in states}
        self.notice("Steps run as processes on this machine, with your rights. Images are not used.")
        handler = _Notices(self)
        logging.root.addHandler(handler)
        self._go_live()
        try:
            yield
        finally:
            self._stop_live()
            logging.root.removeHandler(handler)
        for state in states:
            self._write(["", *report(state, wall_clock())])

    @contextlib.contextmanager
    def held_still(self) -> Iterator[None]:
        """Redrawing would wipe out what someone is typing."""
        if self._live:
            self._stop_live()
            self._write(self._frame())
        try:
            yield
        finally:
            self._go_live()

    async def animate(self) -> None:
        while self._can_be_live:
            if self._live:
                with _unless_output_is_gone():
                    frame = Text.from_ansi("\n".join(self._frame()), no_wrap=True, overflow="ellipsis")
                    self._live.update(frame, refresh=True)
            nodes = sum(len(state.nodes) for state in self._states.values())
            await anyio.sleep(_SECONDS_A_FRAME + nodes * _SECONDS_A_NODE)

    def changed(self, workflow: WorkflowAdmitted) -> None:
        self._report_outcomes(self._states[workflow.uid])
        self.change.set()
        self.change = anyio.Event()

    def output(self, order: EffectRequest, lines: list[str]) -> None:
        state = self._states[order.workflow.uid]
        # A step can write before its predecessor's end is published. Among many at once, order means little.
        if len(state.open_nodes) <= _FEW_NODES:
            self._report_outcomes(state)
        prefix = f"{self.label(state, state.nodes[order.node])} | "
        self._write([prefix + printable(line.expandtabs()) for line in lines])

    def notice(self, text: str) -> None:
        if self._live and sys.stderr.isatty():
            self._write([printable(text)])
        else:
            with _unless_output_is_gone():
                note(text)

    def label(self, state: State, node: Node) -> str:
        """The path of step names that leads to the node, and its workflow's name if there are several."""
        parts = [node.display_name]
        while node.boundary and node.boundary.caller is not state.root:
            node = node.boundary
            parts.append(node.display_name)
        label = "/".join(reversed(parts))
        if len(self._states) > 1 and not label.startswith(state.workflow.name):
            label = f"{state.workflow.name}/{label}"
        return printable(label if len(label) <= 80 else f"…{label[-79:]}")

    def _report_outcomes(self, state: State) -> None:
        uid = state.workflow.uid
        latest = list(itertools.islice(reversed(state.nodes.values()), len(state.nodes) - self._seen.get(uid, 0)))
        nodes = [*self._unreported.get(uid, ()), *(node for node in reversed(latest) if node.type in _WORTH_A_LINE)]
        self._seen[uid], self._unreported[uid] = len(state.nodes), [node for node in nodes if not node.finished]
        if not self._live:
            self._write([self._outcome(state, node) for node in nodes if node.finished])

    def _outcome(self, state: State, node: Node) -> str:
        message = node.message and f": {brief(node.message, 300)}"
        return f"{mark(node.phase)} {self.label(state, node)} {coloured(node.phase, node.phase)}{message}"

    def _frame(self) -> list[str]:
        now, lines = wall_clock(), []
        room = max((self._console.height - 2) // len(self._states) - 3, 1)
        for state in self._states.values():
            rows = list(branches(state))
            shown = _most_telling(rows, room)
            lines += [headline(state, now), *tree(shown, now)]
            if len(shown) < len(rows):
                lines.append(f"and {len(rows) - len(shown)} more")
        return lines

    def _write(self, lines: list[str]) -> None:
        """The lines are printable already. Only those written while the tree is not live may be styled."""
        with _unless_output_is_gone():
            if self._live:
                self._console.print(Segments([Segment("".join(f"{line}\n" for line in lines))]), crop=False)
            elif lines:
                echo_lines(lines)

    def _go_live(self) -> None:
        if self._can_be_live:
            self._live = Live(
                console=self._console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
            )
            with _unless_output_is_gone():
                self._live.start()

    def _stop_live(self) -> None:
        live, self._live = self._live, None
        if live:
            with _unless_output_is_gone():
                live.stop()


def _most_telling(rows: list[tuple[str, Node]], room: int) -> list[tuple[str, Node]]:
    """The rows that fit, by their interest. Of those that ended well, the latest."""

    def rank(at: int) -> tuple[int, int]:
        phase = rows[at][1].phase
        return (_INTEREST.index(phase), at) if phase in _INTEREST else (len(_INTEREST), -at)

    return [rows[at] for at in sorted(sorted(range(len(rows)), key=rank)[:room])]


@contextlib.contextmanager
def _unless_output_is_gone() -> Iterator[None]:
    """A closed pipe or a full disk must not end workflows half way. The log still gets everything."""
    try:
        yield
    except OSError:
        with Path(os.devnull).open("w") as nowhere:
            for stream in (sys.stdout, sys.stderr):
                try:
                    stream.flush()
                except OSError:
                    os.dup2(nowhere.fileno(), stream.fileno())


class _Notices(logging.Handler):
    def __init__(self, display: Display) -> None:
        super().__init__(logging.WARNING)
        self._display = display

    def emit(self, record: logging.LogRecord) -> None:
        for line in self.format(record).split("\n"):
            self._display.notice(line)
