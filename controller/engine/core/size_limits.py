"""How large a workflow may grow. No limit depends on the machine, so the rules always end at the same place."""

from collections.abc import Iterable

from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.json_size import MAX_DECODED_BYTES, decoded_size, text_size
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.times import SECOND

MAX_NODES = 250_000
MAX_QUICK_ATTEMPTS = 5000  # Of one step. Slower ones cost little in any one hour, and end at the limit on nodes.
QUICK_SECONDS = 10
MAX_LOG_BYTES = 1 << 30  # For one run.
MAX_OBSERVATION_BYTES = 512 << 20  # For one observation. All of it is in memory until it is committed.
MAX_OBSERVATION_MEMORY = 1 << 30  # One observation's decisions as objects, which may be far more than their text.
MAX_STEPS_AT_ONCE = 4_000_000  # Of expressions, between two pauses. No other workflow runs meanwhile.
MAX_GATHERED_BYTES = 64 << 20
MAX_DEFAULTS_BYTES = 32 << 20  # Of `templateDefaults`, once each template has its copy.
MAX_WORKFLOW_TEMPLATE_BYTES = 64 << 20  # Of the WorkflowTemplates that a workflow is admitted with.
MAX_ESTIMATE_BYTES = 64 << 20  # The text that one observation may go through to estimate the size of loops.
LARGE_FAN_OUT_NODES = 2000  # Once an observation has started so many, loops are listed before more start.

_ITEM_BYTES = 1000  # Its objects, and those of the call that is planned for it.


class TooLarge(Exception):
    """A size limit was passed. It ends the whole workflow, since a retry or an exit handler would only add to it."""

    def __init__(self, rule: Rule, message: str) -> None:
        super().__init__(message)
        self.rule = rule


class WorkBudget:
    """Bounds the work that follows from one observation: substituted text, loop items and decisions.

    Its methods raise `TooLarge`.
    """

    def __init__(self) -> None:
        self._bytes = 0  # Of substituted text, loop items and decisions.
        self._items = 0
        self._objects = 0  # The bytes of the decisions in memory.
        self._logged = 0  # The bytes of the decisions as JSON.
        self._steps = 0  # Of expressions, since the last pause.

    @property
    def working_memory(self) -> int:
        """The bytes in use, apart from those of the decisions."""
        return self._bytes - self._logged + self._items * _ITEM_BYTES

    def decided(self, length: int, size: int) -> None:
        self._logged += length
        self._objects += size
        self.spend(length)
        if self._objects > MAX_OBSERVATION_MEMORY:
            raise _too_many_bytes("the memory of the steps that start at one time may come to", MAX_OBSERVATION_MEMORY)

    def evaluated(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS_AT_ONCE:
            raise TooLarge(Rule.LIMITS_BYTES, f"the expressions of one node may take at most {MAX_STEPS_AT_ONCE} steps")

    def paused(self) -> None:
        self._steps = 0

    def spend(self, size: int) -> None:
        self._bytes += size
        if self._bytes > MAX_OBSERVATION_BYTES:
            raise _too_many_bytes("the steps that start at one time may come to", MAX_OBSERVATION_BYTES)

    def plan(self, items: list[str], name: str) -> None:
        """Steps are all planned before the first has a node, and each repeats the loop's name."""
        self._items += len(items)
        check_nodes(self._items)
        self.spend(sum(map(len, items)) + len(items) * len(name))


def check_nodes(count: int) -> None:
    if count > MAX_NODES:
        raise TooLarge(Rule.LIMITS_NODES, f"a workflow may have at most {MAX_NODES} nodes")


def check_attempts(retry: Node, now: int) -> None:
    """Call it before a Retry node starts one more attempt."""
    if (count := len(retry.members)) >= MAX_QUICK_ATTEMPTS and now - retry.started < count * QUICK_SECONDS * SECOND:
        message = f"a step may have at most {MAX_QUICK_ATTEMPTS} attempts that come less than {QUICK_SECONDS} s apart"
        raise TooLarge(Rule.LIMITS_NODES, message)


def check_log(size: int) -> None:
    if size > MAX_LOG_BYTES:
        raise _too_many_bytes("a workflow may log", MAX_LOG_BYTES)


def check_aggregated(members: Iterable[Node]) -> None:
    outputs = (node.outputs for node in members if node.outputs)
    texts = (text for each in outputs for text in (each.result, *(p.value for p in each.parameters)) if text)
    if sum(map(text_size, texts)) > MAX_GATHERED_BYTES:
        raise _too_many_bytes("the outputs of a loop that a later step reads may come to", MAX_GATHERED_BYTES)


def check_parsed(texts: Iterable[str]) -> None:
    """Call it before outputs are decoded as JSON."""
    if sum(decoded_size(text.encode(errors="replace")) for text in texts) > MAX_DECODED_BYTES:
        raise _too_many_bytes("the outputs of a loop that a later step reads may take, as JSON,", MAX_DECODED_BYTES)


def _too_many_bytes(what: str, limit: int) -> TooLarge:
    return TooLarge(Rule.LIMITS_BYTES, f"{what} at most {limit >> 20} MiB")
