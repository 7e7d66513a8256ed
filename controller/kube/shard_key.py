"""Which shard a workflow is in, and how many shards each replica should hold."""

import zlib
from collections.abc import Collection, Mapping

# Both are part of the log's format: rows of the log, and labels on running pods, depend on them.
SHARDS = 24
SHARD_LABEL = "tiphys.dev/shard"
# Held and fenced like a shard, by the replica that does what is done once for all: the leader.
LEADER_SHARD = SHARDS


def shard_of(workflow_uid: str) -> int:
    return zlib.crc32(workflow_uid.encode()) % SHARDS


def selector_of(held: Collection[int]) -> str:
    """For what is in these shards. With `LEADER_SHARD` among them, also for what is in none."""
    if LEADER_SHARD not in held:
        return f"{SHARD_LABEL} in ({','.join(map(str, sorted(held)))})"
    others = ",".join(str(shard) for shard in range(SHARDS) if shard not in held)
    return f"{SHARD_LABEL} notin ({others})"


def shards_to_move(me: str, replicas: Collection[str], holders: Mapping[int, str]) -> tuple[list[int], list[int]]:
    """The shards for `me` to take and to give up. `holders` has each shard, with "" for one that is free.

    Those who hold most keep the odd ones, so that no more shards move than must. Replicas that see the same take
    different ones.
    """
    held = {name: [shard for shard in range(SHARDS) if holders[shard] == name] for name in {*replicas, me}}
    ranked = sorted(held, key=lambda name: (-len(held[name]), name))
    free = [s for s in range(SHARDS) if not holders[s]]
    even, odd = divmod(SHARDS, len(ranked))
    quotas = {name: even + 1 if rank < odd else even for rank, name in enumerate(ranked)}
    lacking = {name: max(quotas[name] - len(held[name]), 0) for name in ranked}
    first = sum(lacking[name] for name in ranked[: ranked.index(me)])
    return free[first : first + lacking[me]], held[me][quotas[me] :]
