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

from tiphys.controller.cli.render.node_tree import headline, status_lines, tree_lines, tree_rows
from tiphys.controller.cli.render.style import coloured, phase_symbol, truncated
from tiphys.controller.cli.render.terminal import echo_lines, echo_stderr, printable
from tiphys.controller.model.events.workflow import WorkflowAdmitted
from tiphys.controller.model.phases import NodeType, Phase
from tiphys.controller.model.state.workflow import Node, State
from tiphys.controller.service.runtime import EffectRequest
from tiphys.controller.service.workers.pool import wall_clock

_SECONDS_PER_FRAME = 0.1
_SECONDS_PER_NODE = 0.0001  # A frame walks every node, so large workflows get fewer.
_FEW_NODES = 100
_PHASE_PRIORITY = (Phase.RUNNING, Phase.ERROR, Phase.FAILED, Phase.PENDING)
_REPORTED_TYPES = frozenset({NodeType.POD, NodeType.HTTP, NodeType.SUSPEND, NodeType.SKIPPED})


class LiveDisplay:
    """Shows the progress and output of a local run. A failure to write never stops the workflows."""

    def __init__(self) -> None:
        self.change = anyio.Event()  # Set, and replaced, whenever a workflow changes.
        self._states: dict[str, State] = {}
        self._seen: dict[str, int] = {}  # How many of each workflow's nodes have been looked at.
        self._unreported: dict[str, list[Node]] = {}
        self._console = Console(markup=False, emoji=False, highlight=False)
        self._can_be_live = sys.stdout.isatty() and not self._console.is_dumb_terminal
        self._live: Live | None = None

    @contextlib.contextmanager
    def showing(self, states: list[State]) -> Iterator[None]:
        self._states = {state.workflow.uid: state for state in states}
        self.notice("Steps run as processes on this machine, with your rights. Images are not used.")
        handler = _NoticeHandler(self)
        logging.root.addHandler(handler)
        self._start_live()
        try:
            yield
        finally:
            self._stop_live()
            logging.root.removeHandler(handler)
        for state in states:
            self._write(["", *status_lines(state, wall_clock())])

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Stop redrawing, which would wipe out what someone is typing."""
        if self._live:
            self._stop_live()
            self._write(self._frame())
        try:
            yield
        finally:
            self._start_live()

    async def animate(self) -> None:
        while self._can_be_live:
            if self._live:
                with _ignoring_write_errors():
                    frame = Text.from_ansi("\n".join(self._frame()), no_wrap=True, overflow="ellipsis")
                    self._live.update(frame, refresh=True)
            nodes = sum(len(state.nodes) for state in self._states.values())
            await anyio.sleep(_SECONDS_PER_FRAME + nodes * _SECONDS_PER_NODE)

    def changed(self, workflow: WorkflowAdmitted) -> None:
        self._report_outcomes(self._states[workflow.uid])
        self.change.set()
        self.change = anyio.Event()

    def output(self, request: EffectRequest, lines: list[str]) -> None:
        state = self._states[request.workflow.uid]
        # A step can write before its predecessor's end is published. With many at once, the order matters little.
        if len(state.open_nodes) <= _FEW_NODES:
            self._report_outcomes(state)
        prefix = f"{self.label(state, state.nodes[request.node])} | "
        self._write([prefix + printable(line.expandtabs()) for line in lines])

    def notice(self, text: str) -> None:
        if self._live and sys.stderr.isatty():
            self._write([printable(text)])
        else:
            with _ignoring_write_errors():
                echo_stderr(text)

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
        new_count = len(state.nodes) - self._seen.get(uid, 0)
        latest = list(itertools.islice(reversed(state.nodes.values()), new_count))
        nodes = [*self._unreported.get(uid, ()), *(node for node in reversed(latest) if node.type in _REPORTED_TYPES)]
        self._seen[uid] = len(state.nodes)
        self._unreported[uid] = [node for node in nodes if not node.finished]
        if not self._live:
            self._write([self._outcome(state, node) for node in nodes if node.finished])

    def _outcome(self, state: State, node: Node) -> str:
        message = node.message and f": {truncated(node.message, 300)}"
        return f"{phase_symbol(node.phase)} {self.label(state, node)} {coloured(node.phase, node.phase)}{message}"

    def _frame(self) -> list[str]:
        now = wall_clock()
        lines = []
        max_rows = max((self._console.height - 2) // len(self._states) - 3, 1)
        for state in self._states.values():
            rows = list(tree_rows(state))
            shown = _most_important(rows, max_rows)
            lines += [headline(state, now), *tree_lines(shown, now)]
            if len(shown) < len(rows):
                lines.append(f"and {len(rows) - len(shown)} more")
        return lines

    def _write(self, lines: list[str]) -> None:
        """The lines are printable already. Only those written while the tree is not live may be styled."""
        with _ignoring_write_errors():
            if self._live:
                self._console.print(Segments([Segment("".join(f"{line}\n" for line in lines))]), crop=False)
            elif lines:
                echo_lines(lines)

    def _start_live(self) -> None:
        if self._can_be_live:
            self._live = Live(
                console=self._console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
            )
            with _ignoring_write_errors():
                self._live.start()

    def _stop_live(self) -> None:
        live = self._live
        self._live = None
        if live:
            with _ignoring_write_errors():
                live.stop()


def _most_important(rows: list[tuple[str, Node]], max_rows: int) -> list[tuple[str, Node]]:
    """The rows that fit, chosen by `_PHASE_PRIORITY`, and then the latest of the rest."""

    def rank(at: int) -> tuple[int, int]:
        phase = rows[at][1].phase
        return (_PHASE_PRIORITY.index(phase), at) if phase in _PHASE_PRIORITY else (len(_PHASE_PRIORITY), -at)

    chosen = sorted(range(len(rows)), key=rank)[:max_rows]
    return [rows[at] for at in sorted(chosen)]


@contextlib.contextmanager
def _ignoring_write_errors() -> Iterator[None]:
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


class _NoticeHandler(logging.Handler):
    def __init__(self, display: LiveDisplay) -> None:
        super().__init__(logging.WARNING)
        self._display = display

    def emit(self, record: logging.LogRecord) -> None:
        for line in self.format(record).split("\n"):
            self._display.notice(line)
