"""What an explanation is, for the terminal, for JSON and for a report alike."""

from collections.abc import Iterable
from typing import Literal, Protocol

from msgspec import Struct

Aliases = dict[str, tuple[str, ...]]  # By full name, what else each node answers to.


class Link(Struct, frozen=True):
    """One sentence of a causal chain, and the event that it rests on."""

    seq: int
    time: int
    node: str
    basis: Literal["observed", "decided", "inferred"]
    text: str
    details: tuple[str, ...] = ()  # A condition's clauses with their values, or a pod's last lines.


class Explanation(Struct, frozen=True):
    node: str  # "" is the workflow.
    headline: str
    chain: tuple[Link, ...]  # From the outcome back to the watch event.
    notes: tuple[Link, ...] = ()  # What bears on the node beside the chain, such as its hooks and earlier attempts.


class Explainer(Protocol):
    """Made once for a workflow's history. Each answer then costs no more than its own length."""

    def root_cause(self) -> str:
        """The node to look at first, or "" if it is the workflow itself."""

    def explain(self, node: str) -> Explanation:
        """`node` is a node's full name. With "", the workflow's outcome, down to its root cause."""

    def aliases(self) -> Iterable[Aliases]:
        """All that can be explained, in tiers. The first tier that knows a name decides what it means."""
