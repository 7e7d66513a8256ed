"""How large a workflow may grow. No limit depends on the machine, so the rules always end at the same place."""

from collections.abc import Iterable

from controller.model.state import Node

MAX_NODES = 250_000
MAX_LOG_BYTES = 1 << 30  # For one run.
MAX_TURN_BYTES = 512 << 20  # All of which is in memory until it is committed.
MAX_GATHERED_BYTES = 64 << 20
FORESIGHT_BYTES = 64 << 20  # How much text one turn may go through, to count nodes that it has yet to make.


class TooLarge(Exception):
    """It ends the whole workflow, since a retry or an exit handler would only add to it."""

    def __init__(self, rule: str, message: str) -> None:
        super().__init__(message)
        self.rule = rule


class Meter:
    """What follows from one observation: the text that tags give, the items that loops list, and the decisions."""

    def __init__(self) -> None:
        self._bytes = self._items = 0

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
        raise TooLarge("limits.nodes", f"a workflow may have at most {MAX_NODES} nodes")


def check_log(size: int) -> None:
    if size > MAX_LOG_BYTES:
        raise _too_many_bytes("a workflow may log", MAX_LOG_BYTES)


def check_gathered(members: Iterable[Node]) -> None:
    outputs = (node.outputs for node in members if node.outputs)
    if sum(len(o.result or "") + sum(len(p.value or "") for p in o.parameters) for o in outputs) > MAX_GATHERED_BYTES:
        raise _too_many_bytes("the outputs of a loop that a later step reads may come to", MAX_GATHERED_BYTES)


def _too_many_bytes(what: str, limit: int) -> TooLarge:
    return TooLarge("limits.bytes", f"{what} at most {limit >> 20} MiB")
