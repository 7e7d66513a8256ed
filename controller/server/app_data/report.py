"""A run's report."""

import gzip

from msgspec.structs import asdict, replace

from tiphys.controller.audit.history import History
from tiphys.controller.audit.report.data import Report, report_of
from tiphys.controller.model.events.codec import to_json


class ServedReport(Report):
    hides_output: bool = False  # The caller may not see what steps printed.


def report_json(history: History, hides_output: bool, compressed: bool) -> bytes:
    """Without the head of the hash chain, against which a guess at what was masked could be tried."""
    text = to_json(ServedReport(**asdict(replace(report_of(history), head="")), hides_output=hides_output))
    return gzip.compress(text, compresslevel=3) if compressed else text
