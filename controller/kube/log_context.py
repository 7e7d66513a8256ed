"""Which workflow a line of the process's output is about. A task inherits it from the one that started it."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from tiphys.controller.model.state.workflow import State
from tiphys.controller.service.listener import Listener

current_workflow: ContextVar[tuple[str, str] | None] = ContextVar("subject", default=None)


@contextlib.contextmanager
def logging_for_workflow(namespace: str, workflow: str) -> Iterator[None]:
    token = current_workflow.set((namespace, workflow))
    try:
        yield
    finally:
        current_workflow.reset(token)


class LogContextListener(Listener):
    """Sets the context for each resumed workflow, just before its worker's task is started."""

    def resumed(self, state: State) -> None:
        current_workflow.set((state.workflow.namespace, state.workflow.name))
