"""The `Explainer` interface and its result. The field names are printed by `-o json` and read by the report's page."""

from collections.abc import Iterable
from typing import Literal, Protocol

from msgspec import Struct

from tiphys.controller.engine.causes.cause import Cause

Aliases = dict[str, tuple[str, ...]]  # A node's full name -> its ID, display name and other names, or "" for each.


class Link(Struct, frozen=True):
    """One sentence of a causal chain, and the event that it rests on."""

    seq: int
    time: int
    node: str
    basis: Literal["observed", "decided", "inferred"]
    text: str
    details: tuple[str, ...] = ()  # A condition's clauses with their values, or a pod's last lines.


class Explanation(Struct, frozen=True):
    """A headline, the chain of causes behind it, and notes on whatever else is relevant."""

    node: str  # "" is the workflow.
    headline: str
    chain: tuple[Link, ...]  # From the outcome back to the watch event.
    notes: tuple[Link, ...] = ()  # Such as the node's hooks and earlier attempts.
    cause: Cause | None = None  # Of a failure. Its text is in the headline.


class Explainer(Protocol):
    """Explains any node of one workflow. It indexes the history once, so an answer costs only its own length."""

    def root_cause(self) -> str:
        """The node to look at first, or "" if it is the workflow itself."""

    def explain(self, node: str) -> Explanation:
        """`node` is a node's full name. With "", the workflow's outcome, down to its root cause."""

    def aliases(self) -> Iterable[Aliases]:
        """Every node that can be explained, in tiers. The first tier that has a name decides what it means."""
