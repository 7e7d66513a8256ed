"""Rows of PostgreSQL's lock table outlive an upgrade, so their bodies are a stored format."""

import msgspec

from tiphys.controller.manager.sharding.lock_client import LockAnswer, PostedRequest
from tiphys.controller.model.events.locks import Lock, LockKind

# As the first release wrote them.
REQUEST = (
    b'{"claimant":{"workflow":"uid","created":"2026-01-01T00:00:00Z","holder":"ns/wf"},"request":7,'
    b'"asked":{"node":"","locks":[{"kind":"Mutex","namespace":"ns","name":"m"}],"cause":6,"rule":"locks.request"},'
    b'"granted":true}'
)
ANSWER = b'{"granted":{"node":"","request":7}}'


def test_a_request_of_the_first_release_is_read_and_written_alike():
    posted = msgspec.json.decode(REQUEST, type=PostedRequest)
    assert posted.requester.holder == "ns/wf"
    assert posted.asked.locks == (Lock(LockKind.MUTEX, "ns", "m"),)
    assert msgspec.json.encode(posted) == REQUEST


def test_an_answer_of_the_first_release_is_read_and_written_alike():
    answer = msgspec.json.decode(ANSWER, type=LockAnswer)
    assert answer.granted.request == 7
    assert msgspec.json.encode(answer) == ANSWER
