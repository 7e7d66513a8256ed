"""A workflow's name in the controller's log lines."""

import json
import logging

from tiphys.controller.cli.log_format import JsonLines, TextLines
from tiphys.controller.kube.log_context import logging_for_workflow


def test_a_message_stays_one_field_of_one_line():
    record = logging.makeLogRecord({"levelname": "WARNING", "msg": 'a" level=INFO\n\x1b[2J\x9b', "created": 0})
    with logging_for_workflow("argo", "w"):
        text, fields = TextLines().format(record), json.loads(JsonLines().format(record))
    quoted = r'"a\" level=INFO\n\u001b[2J\x9b"'
    assert text == f"time=1970-01-01T00:00:00.000Z level=WARN msg={quoted} namespace=argo workflow=w"
    assert (fields["msg"], fields["workflow"]) == (record.msg, "w")
