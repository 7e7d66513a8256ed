"""The graph as boxes within boxes, with arrows only between the members of one box.

Argo's edges run from each item of a loop to whatever follows it. Here one arrow leaves the loop, so any box can be
closed or laid out without regard to the rest.
"""

from collections import defaultdict

from tiphys.controller.audit.report.timeline import NodeTimeline
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.phases import NodeType


class NestedGraph:
    """Says which box each node is drawn in, under what label, and which arrows lead to it."""

    def __init__(self, timelines: dict[str, NodeTimeline]) -> None:
        self._timelines = timelines
        self._members: dict[str, list[str]] = defaultdict(list)
        for name, node_timeline in timelines.items():
            if not node_timeline.position.hook:
                self._members[node_timeline.position.parent].append(name)
        self._attempts = {
            (node_timeline.position.parent, node_timeline.position.index): name
            for name, node_timeline in timelines.items()
            if self._type(node_timeline.position.parent) == NodeType.RETRY and not node_timeline.position.hook
        }

    def drawn_as(self, name: str) -> str | None:
        """For a step group of one step, that step, which is drawn instead of the group."""
        is_bare = self._type(name) == NodeType.STEP_GROUP and len(self._members[name]) == 1
        return self._members[name][0] if is_bare else None

    def box(self, name: str) -> str:
        parent = self._timelines[name].position.parent
        if parent not in self._timelines:
            return WORKFLOW
        return self.box(parent) if self.drawn_as(parent) else parent

    def label(self, name: str) -> str:
        """Argo calls a step group `[2]`, where its steps say more, and a hook by a name too long for a box."""
        node_timeline = self._timelines[name]
        if node_timeline.position.hook:
            return name.removeprefix(f"{node_timeline.position.hook_of}.")
        if node_timeline.type != NodeType.STEP_GROUP or self.drawn_as(name):
            return node_timeline.label
        steps = dict.fromkeys(self._timelines[member].position.step for member in self._members[name])
        return ", ".join(list(filter(None, steps))[:5]) or node_timeline.label

    def after(self, name: str) -> list[str]:
        """The nodes in the same box from which an arrow leads to this one."""
        position = self._timelines[name].position
        box = self.box(name)
        if position.hook:
            sources: tuple[str, ...] = (position.hook_of,)
        elif self.drawn_as(position.parent):
            sources = self._timelines[position.parent].position.after
        elif position.index and (earlier := self._attempts.get((position.parent, position.index - 1))):
            sources = (earlier,)
        else:
            sources = position.after
        beside = dict.fromkeys(self._member_holding(source, box) for source in sources)
        return [other for other in beside if other and other != name]

    def _member_holding(self, name: str, box: str) -> str | None:
        name = self.drawn_as(name) or name
        while name in self._timelines and name != box:
            if (above := self.box(name)) == box:
                return name
            name = above
        return None

    def _type(self, name: str) -> str:
        return self._timelines[name].type if name in self._timelines else ""
