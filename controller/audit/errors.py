"""Why the log has no answer."""

from tiphys.store.records import StreamInfo


class NotInLog(Exception):
    pass


class Ambiguous(Exception):
    def __init__(self, candidates: list[StreamInfo]) -> None:
        super().__init__("workflows in several namespaces have this name")
        self.candidates = candidates
