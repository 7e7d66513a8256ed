"""Schedules in zones whose clocks skip midnight, move by half an hour, or change in the middle of an hour."""

import itertools
import subprocess
import sys
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from tiphys.controller.engine.cron.schedules import parse_schedule
from tiphys.controller.model.times import SECOND

DAY, QUARTER = 86_400, 900


@pytest.mark.parametrize(
    ("zone", "day"),
    [
        *(("America/Santiago", day) for day in ("2024-04-07", "2024-09-08")),
        *(("Africa/Cairo", day) for day in ("2024-04-25", "2024-10-31")),
        *(("Australia/Lord_Howe", day) for day in ("2024-04-06", "2024-10-05")),
        *(("Pacific/Chatham", day) for day in ("2024-04-06", "2024-09-28")),
        *(("Antarctica/Troll", day) for day in ("2024-03-31", "2024-10-27")),
    ],
)
def test_a_schedule_comes_due_exactly_when_the_clocks_show_its_time(zone, day):
    change = int(datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp())
    times = range(change - DAY, change + 10 * DAY, QUARTER)
    clocks = {time: datetime.fromtimestamp(time, ZoneInfo(zone)) for time in times}
    for minute, hour, weekday in itertools.product((0, 45), ("*", 0, 1, 2, 3, 23), ("*", 0, 5)):
        schedule = parse_schedule(text := f"{minute} {hour} * * {weekday}", zone)
        due = [
            time
            for time, shown in clocks.items()
            if shown.minute == minute and hour in ("*", shown.hour) and weekday in ("*", shown.isoweekday() % 7)
        ]
        for after in range(change - DAY, change + DAY, 5 * QUARTER):
            assert schedule(0, after * SECOND) == next(time for time in due if time > after) * SECOND, (text, after)


def test_looking_past_a_change_in_the_middle_of_an_hour_ends():
    """In a process with a limit on its CPU time, since a loop in the engine would stop every workflow."""
    script = """
import resource
from tiphys.controller.engine.cron.schedules import parse_schedule
resource.setrlimit(resource.RLIMIT_CPU, (5, 5))
print(parse_schedule("45 3 7 4 *", "Pacific/Chatham")(0, 1_700_000_000_000))
"""
    answer = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    due = datetime(2024, 4, 7, 3, 45, tzinfo=ZoneInfo("Pacific/Chatham")).timestamp() * SECOND
    assert (answer.returncode, answer.stdout.strip()) == (0, b"%d" % due)
