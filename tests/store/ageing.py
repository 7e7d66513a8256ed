"""Logs whose workflows finished some time ago."""

import time

from tests.cli.invoking import answer
from tests.service.rig import Rig, workflow
from tests.store.logs import query
from tiphys.store.retention import RetentionPolicy

DAY = 86400
A_WEEK = RetentionPolicy(keep_for=7 * DAY)


class AnyRig(Rig):
    """On either database."""

    def query(self, statement: str, *values) -> list[tuple]:
        return query(self.log, statement, *values)


def age(log, **days) -> None:
    now = time.time()
    cases = " ".join(f"WHEN '{name}' IN (key, name) THEN {int((now - n * DAY) * 1000)}" for name, n in days.items())
    query(log, f"UPDATE streams SET closed_at = CASE {cases} ELSE closed_at END")


async def finish(log, **days) -> None:
    await AnyRig(log).run(*(workflow("a", name=name) for name in days))
    age(log, **days)


def names(log) -> list[str]:
    return [name for (name,) in query(log, "SELECT name FROM streams ORDER BY name")]


def problems(log) -> list[str]:
    return [problem["message"] for problem in answer(log, "verify")["problems"]]
