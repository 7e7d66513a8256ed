"""The recorder keeps only so many bytes in memory, and follows one workflow only so far."""

from tests.recorder.argo import SAMPLE, sample
from tests.recorder.test_recorder import comparable, replayed
from tiphys.controller.recorder import cache, diff


async def test_a_recording_that_was_dropped_from_memory_goes_on_from_the_log(watcher, monkeypatch):
    monkeypatch.setattr(cache, "BYTES_KEPT", 100)
    await watcher.sees(sample("failed"))
    assert watcher.recordings.in_memory() == []
    await watcher.lists(sample("retried"))
    assert await replayed(watcher) == comparable(SAMPLE["retried"])


async def test_a_recording_past_its_limit_says_so_and_takes_no_more_nodes(watcher, monkeypatch):
    await watcher.sees(sample("failed"))
    monkeypatch.setattr(diff, "MAX_SIZE", 100)
    await watcher.sees(sample("retried"))
    state = await watcher.state()
    assert "over the limit" in state.workflow.warnings[0] and state.phase == SAMPLE["retried"]["phase"]
    assert len(state.nodes) == len(SAMPLE["failed"]["nodes"])
