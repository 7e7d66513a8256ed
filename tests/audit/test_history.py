"""Reading a stream and replaying it."""

import pytest

from tiphys.controller.audit.errors import NotInLog
from tiphys.controller.audit.history import history_of


async def test_state_can_be_had_as_of_any_event(reader):
    history = await history_of(reader, await reader.stream("1"))
    phases = [(state.phase, state.root and state.root.phase) for state in map(history.state, (1, 3, 4, None))]
    assert phases == [("Pending", None), ("Running", "Pending"), ("Running", "Failed"), ("Failed", "Failed")]
    for beyond in (0, -1, 6):
        with pytest.raises(NotInLog, match="has events 1 to 5"):
            history.state(beyond)


async def test_an_intact_stream_is_read_in_one_pass(reader, monkeypatch):
    """The quick check has its own copy of the hash's layout. If that drifted, reading would only get slower."""
    info = await reader.stream("1")
    expected = [each for each, _ in await reader.hashed_records("1")]
    monkeypatch.delattr(type(reader), "hashed_records")
    assert await reader.read(info) == expected
