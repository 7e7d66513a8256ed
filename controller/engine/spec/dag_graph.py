"""The dependencies among a DAG's tasks."""

import functools
import graphlib
from collections.abc import Iterable

from tiphys.controller.expressions.depends import Depends, parse_depends
from tiphys.controller.model.spec.workflow import Dag, Task


def depends_of(task: Task) -> Depends | None:
    source = task.depends.strip() or " && ".join(task.dependencies)
    return parse_depends(source) if source else None


class DagGraph:
    """A DAG's tasks by name, with their edges in both directions. Every dependency must name a task."""

    def __init__(self, dag: Dag) -> None:
        self.tasks = {task.name: task for task in dag.tasks}
        self.depends = {task.name: depends_of(task) for task in dag.tasks}
        self.dependencies = {name: depends.tasks if depends else () for name, depends in self.depends.items()}
        self.dependants: dict[str, list[str]] = {name: [] for name in self.tasks}
        for name, dependencies in self.dependencies.items():
            for dependency in dependencies:
                self.dependants[dependency].append(name)

    @functools.cached_property
    def order(self) -> list[str]:
        """Dependencies first. Raises `graphlib.CycleError`."""
        return list(graphlib.TopologicalSorter(self.dependencies).static_order())

    @property
    def leaves(self) -> list[str]:
        return sorted(name for name, dependants in self.dependants.items() if not dependants)

    def with_ancestors(self, names: Iterable[str]) -> set[str]:
        found = set[str]()
        pending = list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self.dependencies[name]
        return found
