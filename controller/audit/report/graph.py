"""The graph as boxes within boxes, with arrows only between the members of one box.

Argo's edges run from each item of a loop to whatever follows it. Here one arrow leaves the loop, so any box can be
closed or laid out without regard to the rest.
"""

from collections import defaultdict

from tiphys.controller.audit.report.timeline import Track
from tiphys.controller.model.events.values import WORKFLOW
from tiphys.controller.model.phases import NodeType


class Nesting:
    def __init__(self, tracks: dict[str, Track]) -> None:
        self._tracks = tracks
        self._members: dict[str, list[str]] = defaultdict(list)
        for name, track in tracks.items():
            if not track.position.hook:
                self._members[track.position.parent].append(name)
        self._attempts = {
            (track.position.parent, track.position.index): name
            for name, track in tracks.items()
            if self._type(track.position.parent) == NodeType.RETRY and not track.position.hook
        }

    def stand_in(self, name: str) -> str | None:
        """A step group of one step says nothing, and the step is drawn in its place."""
        is_bare = self._type(name) == NodeType.STEP_GROUP and len(self._members[name]) == 1
        return self._members[name][0] if is_bare else None

    def box(self, name: str) -> str:
        parent = self._tracks[name].position.parent
        if parent not in self._tracks:
            return WORKFLOW
        return self.box(parent) if self.stand_in(parent) else parent

    def label(self, name: str) -> str:
        """Argo calls a step group `[2]`, where its steps say more, and a hook by a name too long for a box."""
        track = self._tracks[name]
        if track.position.hook:
            return name.removeprefix(f"{track.position.hook_of}.")
        if track.type != NodeType.STEP_GROUP or self.stand_in(name):
            return track.label
        steps = dict.fromkeys(self._tracks[member].position.step for member in self._members[name])
        return ", ".join(list(filter(None, steps))[:5]) or track.label

    def after(self, name: str) -> list[str]:
        position, box = self._tracks[name].position, self.box(name)
        if position.hook:
            sources: tuple[str, ...] = (position.hook_of,)
        elif self.stand_in(position.parent):
            sources = self._tracks[position.parent].position.after
        elif position.index and (earlier := self._attempts.get((position.parent, position.index - 1))):
            sources = (earlier,)
        else:
            sources = position.after
        beside = dict.fromkeys(self._member_holding(source, box) for source in sources)
        return [other for other in beside if other and other != name]

    def _member_holding(self, name: str, box: str) -> str | None:
        name = self.stand_in(name) or name
        while name in self._tracks and name != box:
            if (above := self.box(name)) == box:
                return name
            name = above
        return None

    def _type(self, name: str) -> str:
        return self._tracks[name].type if name in self._tracks else ""
