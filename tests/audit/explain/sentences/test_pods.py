"""What `explain` says of a pod that went missing, was evicted or printed something."""

import pytest
from msgspec.structs import replace

from tests.audit.explain.helpers import edited, printed
from tests.engine.simulator import simulate
from tiphys.controller.model.events import workflow as e

ONE_POD = "templates: [{name: main, container: {image: i}}]"


@pytest.mark.parametrize(("after_gap", "words"), [(True, "A gap in the watch lay"), (False, "No gap in the watch lay")])
def test_a_missing_pod_says_where_it_was_and_whether_the_watch_had_a_gap(after_gap, words):
    log = simulate(ONE_POD, {"w": "run node-7; wait 300; gone"}).log
    text = printed(edited(log, e.PodGone, lambda gone: replace(gone, after_gap=after_gap)))
    assert "Root cause: w lost its pod on the node node-7, which went missing before it finished" in text
    assert "22:18:20.000  A direct read found that pod w no longer exists." in text
    assert f"22:13:20.000  5m00s earlier it was last seen Running on node node-7. {words}" in text


def test_a_drained_pod_gives_its_disruption_reason():
    def drained(seen):
        reason = "" if seen.pod.deletion_grace is None else "EvictionByEvictionAPI: Eviction API: evicting"
        return replace(seen, pod=replace(seen.pod, disruption=reason))

    text = printed(edited(simulate(ONE_POD, {"w": "run n; wait 1; delete; gone"}).log, e.PodObserved, drained))
    assert "on the node n, which was evicted: EvictionByEvictionAPI" in text.split("\n")[0]
    assert "disruption reason EvictionByEvictionAPI: Eviction API: evicting." in text
    assert "No disruption reason" not in text


def test_last_lines_are_shown_and_their_escapes_stay_text():
    def with_output(seen):
        return replace(seen, pod=replace(seen.pod, last_output="loading\n\x1b]0;title\x07\x1b[2Jno space left"))

    text = printed(edited(simulate(ONE_POD, {"w": "exit 1 Bad\x1b[31m"}).log, e.PodObserved, with_output))
    assert "| loading\n" in text and r"| \x1b]0;title\x07\x1b[2Jno space left" in text and r"(Bad\x1b[31m)" in text
