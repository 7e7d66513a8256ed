"""Retention, as a background task of the commands that keep running.

Once the log's writer is open, start it in the command's task group: `tasks.start_soon(retain, log, policy)`.
It has connections of its own, returns at once if the policy removes nothing, and may be cancelled at any moment.
"""

import logging

import anyio

from store.address import Log
from store.errors import LogError
from store.pruning import Outcome, Policy, prune

INTERVAL_SECONDS = 60.0

logger = logging.getLogger(__name__)


async def retain(log: Log, policy: Policy) -> None:
    """No failure of it stops a workflow: the next pass tries again."""
    while policy.removes:
        try:
            outcome = await prune(log, policy)
        except LogError as error:
            logger.warning("retention is held up: %s", error)
        except Exception:
            logger.exception("retention failed")
        else:
            if outcome.workflows:
                logger.info("retention removed %d workflows; the log uses %d bytes", outcome.workflows, outcome.used)
            for warning in shortfalls(policy, outcome):
                logger.warning("retention: %s", warning)
        await anyio.sleep(INTERVAL_SECONDS)


def shortfalls(policy: Policy, outcome: Outcome) -> list[str]:
    found = [f"{damage}, so it is kept" for damage in outcome.damaged]
    if policy.max_size and outcome.used > policy.max_size:
        found.append(
            f"the log is still over --max-log-size, at {outcome.used:,} bytes: "
            "the ledger stays, as do workflows that are unfinished or finished within the last minute"
        )
    return found
