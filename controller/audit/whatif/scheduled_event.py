"""What a fake or a recorded run says will happen: an observation, or a gap in what is known."""

from typing import NamedTuple

from tiphys.controller.audit.whatif.virtual_time import TIMER_RANK
from tiphys.controller.model.events.workflow import Observation

# Within one millisecond, recorded observations come first: their rank is their sequence number. Then come assumed
# observations, then timers, and last the gaps, which anything else may still make irrelevant.
ASSUMED_RANK = TIMER_RANK - 1
GAP_RANK = TIMER_RANK + 1


class Gap(Exception):
    """What happens to a node from here on is not known, unless an assumption says."""

    def __init__(self, reason: str, outcome: str = "") -> None:
        self.reason = reason
        self.outcome = outcome  # An OUTCOME for `--assume` that would settle it.


class ScheduledEvent(NamedTuple):
    time: int
    rank: int
    what: Observation | Gap


def gap_at(time: int, reason: str, outcome: str = "") -> ScheduledEvent:
    return ScheduledEvent(time, GAP_RANK, Gap(reason, outcome))
