"""Where two runs of a case differ."""

from dataclasses import dataclass
from typing import Any

from tests.harness.differential.facts import Facts, Path

_OF_A_NODE = ("node", "pod", "process")


@dataclass(frozen=True)
class Difference:
    """A value of None is absent. A node, pod or process that only one run has is a single difference."""

    path: Path
    argo: Any
    tiphys: Any

    @property
    def node(self) -> str:
        return self.path[1] if self.path[0] in _OF_A_NODE else ""

    @property
    def kind(self) -> str:
        """Its path with `*` for the node."""
        return "/".join((self.path[0], "*", *self.path[2:]) if self.node else self.path)

    def __str__(self) -> str:
        return f"{'/'.join(self.path)!r}: Argo {self.argo!r:.300}, Tiphys {self.tiphys!r:.300}"


def differences(argo: Facts, tiphys: Facts) -> list[Difference]:
    in_argo, in_tiphys = ({path[:2] for path in facts if path[0] in _OF_A_NODE} for facts in (argo, tiphys))
    lone = in_argo ^ in_tiphys
    found = [Difference(path, path in in_argo or None, path in in_tiphys or None) for path in sorted(lone)]
    for path in sorted(argo.keys() | tiphys.keys()):
        if path[:2] not in lone and argo.get(path) != tiphys.get(path):
            found.append(Difference(path, argo.get(path), tiphys.get(path)))
    return found
