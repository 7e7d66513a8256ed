"""How large a workflow may grow. No limit depends on the machine, so the rules always end at the same place."""

from collections.abc import Iterable

from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.json_size import MOST_DECODED, decoded_size, text_size
from tiphys.controller.model.state.workflow import Node
from tiphys.controller.model.times import SECOND

MAX_NODES = 250_000
MAX_QUICK_ATTEMPTS = 5000  # Of one step. Slower ones cost little in any one hour, and end at the limit on nodes.
QUICK_SECONDS = 10
MAX_LOG_BYTES = 1 << 30  # For one run.
MAX_TURN_BYTES = 512 << 20  # All of which is in memory until it is committed.
MAX_TURN_MEMORY = 1 << 30  # What its decisions take as objects, which is far more than their text if they are tiny.
MAX_STEPS_AT_ONCE = 4_000_000  # Of expressions, between two pauses. No other workflow runs meanwhile.
MAX_GATHERED_BYTES = 64 << 20
MAX_DEFAULTS_BYTES = 32 << 20  # Of `templateDefaults`, once each template has its copy.
MAX_WORKFLOW_TEMPLATE_BYTES = 64 << 20  # Of the WorkflowTemplates that a workflow is admitted with.
FORESIGHT_BYTES = 64 << 20  # How much text one turn may go through, to count nodes that it has yet to make.
LARGE_TURN_NODES = 2000  # A turn that has started so many lists all its loops before it starts more.

_AN_ITEM = 1000  # Its objects, and those of the call that is planned for it.


class TooLarge(Exception):
    """It ends the whole workflow, since a retry or an exit handler would only add to it."""

    def __init__(self, rule: Rule, message: str) -> None:
        super().__init__(message)
        self.rule = rule


class WorkBudget:
    """What follows from one observation: the text that tags give, the items that loops list, and the decisions."""

    def __init__(self) -> None:
        self._bytes = self._items = self._objects = self._logged = self._steps = 0

    @property
    def working_memory(self) -> int:
        """Beside that of the decisions."""
        return self._bytes - self._logged + self._items * _AN_ITEM

    def decided(self, length: int, size: int) -> None:
        self._logged, self._objects = self._logged + length, self._objects + size
        self.spend(length)
        if self._objects > MAX_TURN_MEMORY:
            raise _too_many_bytes("the memory of the steps that start at one time may come to", MAX_TURN_MEMORY)

    def evaluated(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS_AT_ONCE:
            raise TooLarge(Rule.LIMITS_BYTES, f"the expressions of one node may take at most {MAX_STEPS_AT_ONCE} steps")

    def paused(self) -> None:
        self._steps = 0

    def spend(self, size: int) -> None:
        self._bytes += size
        if self._bytes > MAX_TURN_BYTES:
            raise _too_many_bytes("the steps that start at one time may come to", MAX_TURN_BYTES)

    def plan(self, items: list[str], name: str) -> None:
        """Steps are all planned before the first has a node, and each repeats the loop's name."""
        self._items += len(items)
        check_nodes(self._items)
        self.spend(sum(map(len, items)) + len(items) * len(name))


def check_nodes(count: int) -> None:
    if count > MAX_NODES:
        raise TooLarge(Rule.LIMITS_NODES, f"a workflow may have at most {MAX_NODES} nodes")


def check_attempts(retry: Node, now: int) -> None:
    """Before one more."""
    if (count := len(retry.members)) >= MAX_QUICK_ATTEMPTS and now - retry.started < count * QUICK_SECONDS * SECOND:
        message = f"a step may have at most {MAX_QUICK_ATTEMPTS} attempts that come less than {QUICK_SECONDS} s apart"
        raise TooLarge(Rule.LIMITS_NODES, message)


def check_log(size: int) -> None:
    if size > MAX_LOG_BYTES:
        raise _too_many_bytes("a workflow may log", MAX_LOG_BYTES)


def check_gathered(members: Iterable[Node]) -> None:
    outputs = (node.outputs for node in members if node.outputs)
    texts = (text for each in outputs for text in (each.result, *(p.value for p in each.parameters)) if text)
    if sum(map(text_size, texts)) > MAX_GATHERED_BYTES:
        raise _too_many_bytes("the outputs of a loop that a later step reads may come to", MAX_GATHERED_BYTES)


def check_parsed(texts: Iterable[str]) -> None:
    """They are outputs that are about to be read as JSON."""
    if sum(decoded_size(text.encode(errors="replace")) for text in texts) > MOST_DECODED:
        raise _too_many_bytes("the outputs of a loop that a later step reads may take, as JSON,", MOST_DECODED)


def _too_many_bytes(what: str, limit: int) -> TooLarge:
    return TooLarge(Rule.LIMITS_BYTES, f"{what} at most {limit >> 20} MiB")
