"""The errors for a question that the log cannot answer."""

from tiphys.store.records import StreamInfo


class NotInLog(Exception):
    """The log lacks the workflow, node or event that was asked for. The message is for the user."""


class AmbiguousWorkflow(Exception):
    """Workflows in several namespaces have the name that was given."""

    def __init__(self, candidates: list[StreamInfo]) -> None:
        super().__init__("workflows in several namespaces have this name")
        self.candidates = candidates
