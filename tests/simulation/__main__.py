"""Run many seeds of the simulator, on every core. The first failure is shrunk."""

import argparse
import multiprocessing
import sys
from collections import Counter

from tests.simulation.cases import SEEDS_A_PLOT, judge_seed, report
from tests.simulation.planted import BUGS, first_to_catch


def verdict(seed):
    world = judge_seed(seed)
    return (
        seed,
        [f"{str(each)[:300]} after {world.faults.struck}" for each in world.problems[:1]],
        [each.split(":")[0] for each in world.faults.struck],
    )


def hunt_planted(count, jobs):
    with multiprocessing.Pool(jobs) as pool:
        seeds = pool.starmap(first_to_catch, [(name, count) for name in BUGS], 1)
    for (name, bug), seed in zip(BUGS.items(), seeds, strict=True):
        print(f"{name}: " + ("NOT CAUGHT" if seed is None else f"seed {seed} finds that {bug.symptom}"))
    return None in seeds


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--planted", action="store_true", help="plant each known bug, and find a seed that catches it")
    args = parser.parse_args()
    if args.planted:
        return hunt_planted(args.count, args.jobs)
    failed, struck = [], Counter()
    with multiprocessing.Pool(args.jobs) as pool:
        for seed, problems, faults in pool.imap(verdict, range(args.first, args.first + args.count), SEEDS_A_PLOT):
            struck.update(faults)
            if problems:
                failed.append(seed)
                print(f"seed {seed}: {problems[0]}", flush=True)
    print(f"{args.count - len(failed)} passed, {len(failed)} failed. Faults that struck: {dict(struck.most_common())}")
    if failed:
        print(report(judge_seed(failed[0])))
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
