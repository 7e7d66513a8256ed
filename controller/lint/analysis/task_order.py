"""Which tasks of a DAG are sure to come before which."""

import functools


class TaskOrder:
    """The order that the dependencies of a DAG without cycles put its tasks in."""

    def __init__(self, dependencies: dict[str, set[str]], sorted_tasks: list[str]) -> None:
        """`dependencies` holds each task's direct ones. `sorted_tasks` is in topological order."""
        self._dependencies = dependencies
        self._sorted_tasks = sorted_tasks

    def precedes(self, earlier: str, later: str) -> bool:
        """Whether `later` depends on `earlier`, however indirectly."""
        if earlier in self._dependencies[later]:
            return True
        return bool(self._ancestors[later] & self._bit(earlier))

    def _bit(self, task: str) -> int:
        return 1 << self._ranks[task]

    @functools.cached_property
    def _ranks(self) -> dict[str, int]:
        return {task: rank for rank, task in enumerate(self._sorted_tasks)}

    @functools.cached_property
    def _ancestors(self) -> dict[str, int]:
        """As bit sets, which keep a long chain from costing its square."""
        ancestors = dict.fromkeys(self._sorted_tasks, 0)
        for task in self._sorted_tasks:
            for dependency in self._dependencies[task]:
                ancestors[task] |= ancestors[dependency] | self._bit(dependency)
        return ancestors
