"""Taking outputs from an object, in a process of its own: a jq filter is a program, and may never end."""

from typing import Any

import anyio
import msgspec
from anyio.lowlevel import RunVar

from tiphys.controller.expressions.resource import query_process
from tiphys.controller.kube.client.fair_limiter import FairLimiter
from tiphys.controller.model.pods import MAX_OUTPUT_BYTES
from tiphys.controller.model.resources import OutputQuery
from tiphys.controller.service.runtime import TerminalError

PROCESSES_AT_ONCE = 2

_slots: RunVar[tuple[FairLimiter, anyio.Semaphore]] = RunVar("query processes")


async def outputs_of(namespace: str, live: dict[str, Any], queries: dict[str, OutputQuery]) -> dict[str, str]:
    if not queries:
        return {}
    if (slots := _slots.get(None)) is None:
        slots = FairLimiter(PROCESSES_AT_ONCE, min_share=1), anyio.Semaphore(PROCESSES_AT_ONCE)
        _slots.set(slots)
    per_namespace, processes = slots
    request = msgspec.json.encode({"object": live, "queries": queries, "longest": MAX_OUTPUT_BYTES})
    async with per_namespace.slot(namespace), processes:
        ended = await anyio.run_process(query_process.COMMAND, input=request, check=False)
    if ended.returncode:
        limits = f"{query_process.CPU_SECONDS} s of CPU time or {query_process.MEMORY_BYTES >> 20} MiB"
        raise TerminalError(f"outputs.parameters: reading {', '.join(queries)} took more than {limits}")
    answer = msgspec.json.decode(ended.stdout, type=dict[str, str] | str)
    if isinstance(answer, str):
        raise TerminalError(answer)
    return answer
