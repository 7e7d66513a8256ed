import random
import uuid
from collections import Counter

import pytest

from tiphys.controller.kube.shard_key import SHARDS, shard_of, shards_to_move


def settle(holders, replicas, chance):
    """Each replica acts in turn, until none has anything to do. It gives how many shards were taken."""
    taken = 0
    for _ in range(SHARDS):
        for name in chance.sample(replicas, len(replicas)):
            wanted, surplus = shards_to_move(name, replicas, holders)
            assert {holders[shard] for shard in wanted} <= {""} and {holders[shard] for shard in surplus} <= {name}
            holders |= dict.fromkeys(wanted, name) | dict.fromkeys(surplus, "")
            taken += len(wanted)
    assert [shards_to_move(name, replicas, holders) for name in replicas] == [([], [])] * len(replicas)
    return taken


@pytest.mark.parametrize("seed", range(10))
def test_shares_even_out_and_no_more_shards_move_than_must(seed):
    chance, replicas, holders = random.Random(seed), ["first"], dict.fromkeys(range(SHARDS), "first")
    for number in range(12):
        if len(replicas) > 1 and chance.random() < 0.4:
            gone = replicas.pop(chance.randrange(len(replicas)))
            freed = [shard for shard, holder in holders.items() if holder == gone]
            holders |= dict.fromkeys(freed, "")
            least = len(freed)
        else:
            replicas.append(f"{chance.random()}-{number}")
            least = SHARDS // len(replicas)
        assert settle(holders, replicas, chance) == least
        sizes = Counter(holders.values())
        assert set(sizes) == set(replicas) and max(sizes.values()) - min(sizes.values()) <= 1


def test_replicas_that_start_together_want_different_shards():
    wanted = [shards_to_move(name, "abcde", dict.fromkeys(range(SHARDS), ""))[0] for name in "abcde"]
    assert sorted(shard for each in wanted for shard in each) == list(range(SHARDS))


def test_workflows_are_spread_evenly():
    chance = random.Random(0)
    sizes = Counter(shard_of(str(uuid.UUID(int=chance.getrandbits(128), version=4))) for _ in range(SHARDS * 500))
    assert len(sizes) == SHARDS and 400 < min(sizes.values()) <= max(sizes.values()) < 600


def test_a_workflow_stays_in_the_shard_that_released_replicas_gave_it():
    assert shard_of("6f1c0c0e-6a51-4f0b-9d0c-3f4f5b1d2a77") == 1
