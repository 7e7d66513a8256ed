"""Logs whose workflows finished some time ago."""

import time

from store.pruning import Policy
from tests.cli.invoking import answer
from tests.service.rig import Rig, workflow
from tests.store.logs import connect

DAY = 86400
A_WEEK = Policy(keep_for=7 * DAY)


def age(log, **days) -> None:
    with connect(log) as database:
        for name, count in days.items():
            then = int((time.time() - count * DAY) * 1000)
            database.execute("UPDATE streams SET closed_at = ? WHERE ? IN (key, name)", (then, name))


async def finish(log, **days) -> None:
    await Rig(log).run(*(workflow("a", name=name) for name in days))
    age(log, **days)


def names(log) -> list[str]:
    return [name for (name,) in Rig(log).query("SELECT name FROM streams ORDER BY name")]


def problems(log) -> list[str]:
    return [problem["message"] for problem in answer(log, "verify")["problems"]]
