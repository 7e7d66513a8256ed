"""From a seed to a case, from a case to a verdict, and from a failing case to a small one."""

import asyncio
import copy
import functools
import random
import tempfile
from pathlib import Path
from typing import NamedTuple

import yaml

from tests.simulation import checks, faults
from tests.simulation.author import Author
from tests.simulation.clock import run_virtually
from tests.simulation.world import World

# So many seeds in a row share their workflows, and the run with no faults that they are compared with.
SEEDS_A_PLOT = 8


class Case(NamedTuple):
    seed: int  # Of latencies, and of whom a fault picks.
    fates: int  # Of how each step ends.
    specs: list
    steady: bool
    faults: list

    def __str__(self):
        plain = {"seed": self.seed, "faults": [" ".join(map(str, each)) for each in self.faults], "specs": self.specs}
        return yaml.safe_dump(plain, sort_keys=False, default_flow_style=None, width=120)


def play(case):
    """The world afterwards, with the `problems` that it shows by itself."""

    async def run(folder):
        world = World(case, folder)
        await world.run()
        return world

    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        world = run_virtually(run(Path(folder)))
        world.problems = [*checks.of_the_cluster(world), *asyncio.run(checks.of_the_logs(world))]
    return world


def calm(case):
    return case._replace(seed=0, faults=[])


@functools.lru_cache(maxsize=4)
def plot(number):
    chance = random.Random(number)
    steady = chance.random() < 0.6
    case = Case(0, number, [Author(chance, steady).spec() for _ in range(chance.choice([1, 1, 2]))], steady, [])
    return case, play(case)


def case_for(seed):
    case, world = plot(seed // SEEDS_A_PLOT)
    chance = random.Random(seed)
    with_people = not case.steady or chance.random() < 0.25
    return case._replace(seed=seed, faults=faults.draw(chance, world.faults.passed, world.seconds, with_people))


def judge(case, baseline=None):
    """The world afterwards, with all its `problems`."""
    world = play(case)
    if case.steady and not any(fault.kind in faults.CHANGING_OUTCOMES for fault in case.faults):
        world.problems += checks.against(world, baseline or play(calm(case)))
    return world


def judge_seed(seed):
    baseline = plot(seed // SEEDS_A_PLOT)[1]
    return baseline if baseline.problems else judge(case_for(seed), baseline)


def shrunk(case, kind):
    """Leaves out whatever it can, for as long as a problem of that kind remains."""
    for smaller in _smaller(case):
        if any(problem.kind == kind for problem in judge(smaller).problems):
            return shrunk(smaller, kind)
    return case


def _smaller(case):
    half = len(case.faults) // 2
    if half > 1:
        yield from (case._replace(faults=part) for part in (case.faults[:half], case.faults[half:]))
    yield from (case._replace(faults=[f for f in case.faults if f is not fault]) for fault in case.faults)
    if len(case.specs) > 1:
        yield case._replace(specs=case.specs[:-1])
    for place in _optional_places(case.specs):
        holder = specs = copy.deepcopy(case.specs)
        for key in place[:-1]:
            holder = holder[key]
        del holder[place[-1]]
        yield case._replace(specs=specs)


_OPTIONAL = {
    *("retryStrategy", "hooks", "withItems", "when", "continueOn", "depends", "parallelism", "timeout", "podGC"),
    *("volumeClaimTemplates", "activeDeadlineSeconds"),
}


def _optional_places(value, place=()):
    """A part that is in use cannot go, since the workflow would be invalid, which is a problem of another kind."""
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in reversed(list(children)):
        is_member = isinstance(value, list) and len(value) > 1 and {"steps", "tasks", "templates"} & set(place[-2:])
        if key in _OPTIONAL or is_member:
            yield (*place, key)
        yield from _optional_places(child, (*place, key))


def report(world):
    """A failure's seed, and the smallest case found that fails in the same way."""
    first = world.problems[0]
    small = judge(shrunk(world.case, first.kind))
    said = "\n".join(map(str, small.problems))
    return f"seed {world.case.seed}: {first}\n\nIt shrinks to:\n{small.case}\nstruck: {small.faults.struck}\n{said}"
