"""A run's report."""

import gzip

from msgspec.structs import replace

from tiphys.controller.audit.history import History
from tiphys.controller.audit.report.data import report_of
from tiphys.controller.model.events.codec import to_json


def report_json(history: History, compressed: bool) -> bytes:
    """Without the head of the hash chain, against which a guess at what was masked could be tried."""
    text = to_json(replace(report_of(history), head=""))
    return gzip.compress(text, compresslevel=3) if compressed else text
