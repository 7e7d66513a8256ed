"""Checking that the log alone reproduces a Workflow's published status."""

import asyncio
import json
from asyncio.subprocess import PIPE
from pathlib import Path
from typing import Any

from tests.harness.api import Object
from tests.harness.processes import TIPHYS

_ABSENT = ...


async def replay_problems(workflow: Object, log: Path) -> list[str]:
    arguments = ["replay", workflow["metadata"]["uid"], "-o", "json", "--log", log]
    process = await asyncio.create_subprocess_exec(TIPHYS, *arguments, stdout=PIPE, stderr=PIPE)
    stdout, stderr = await process.communicate()
    if process.returncode:
        return [f"replay exited with code {process.returncode}: {stderr.decode()[-300:]}"]
    try:
        return mismatches(workflow["status"], json.loads(stdout))
    except ValueError:
        return [f"replay printed no JSON: {stdout!r:.150}"]


def mismatches(published: Any, replayed: Any, where: str = "status") -> list[str]:
    """Unlike an expectation, this leaves nothing out: a key on either side alone is a difference."""
    if isinstance(published, dict) and isinstance(replayed, dict):
        return [
            line
            for key in published | replayed
            for line in mismatches(published.get(key, _ABSENT), replayed.get(key, _ABSENT), f"{where}/{key}")
        ]
    return [] if published == replayed else [f"{where}: published {_show(published)}, replayed {_show(replayed)}"]


def _show(value: Any) -> str:
    return "nothing" if value is _ABSENT else f"{value!r:.150}"
