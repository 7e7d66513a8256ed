"""The program that moves a step's artifacts. As a process, it can be stopped like the step, and blocks nothing else."""

import json
import signal
import sys
from pathlib import Path

import msgspec

from tiphys.controller.executor.artifacts import transfer
from tiphys.controller.model.artifacts import Artifact, key_of
from tiphys.controller.model.pods import MAX_OUTPUT_BYTES, CollectedOutputs, HelperAction


class Moves(msgspec.Struct):
    loads: list[tuple[Artifact, str]] = []  # Each with its path.
    saves: list[tuple[Artifact, str]] = []
    deletions: tuple[Artifact, ...] = ()
    task: HelperAction | None = None


def _no_secret(name: str, key: str) -> bytes:
    raise transfer.MoveError("a local run has no Secrets")


def _load(artifact: Artifact, path: str) -> None:
    try:
        transfer.load(artifact, Path(path), _no_secret)
    except transfer.MoveError as error:
        if not (isinstance(error, transfer.Missing) and artifact.get("optional")):
            raise transfer.MoveError(f"artifact {artifact['name']} failed to load: {error}") from error


def _save(saves: list[tuple[Artifact, str]]) -> CollectedOutputs:
    saved, unsaved = [], {}
    for artifact, path in saves:
        try:
            transfer.save(artifact, Path(path), _no_secret)
        except transfer.MoveError as error:
            if not (isinstance(error, transfer.Missing) and artifact.get("optional")):
                unsaved[artifact["name"]] = str(error)
        else:
            saved.append(artifact["name"])
    return CollectedOutputs(saved=tuple(saved), unsaved=unsaved)


def _delete(artifacts: tuple[Artifact, ...]) -> None:
    problems = []
    for artifact in artifacts:
        try:
            transfer.delete(artifact, _no_secret)
        except transfer.MoveError as error:
            problems.append(f"{key_of(artifact)}: {error}")
    if problems:
        raise transfer.MoveError("; ".join(problems[:10]))


def _answer(task: HelperAction) -> CollectedOutputs:
    if task.request is not None:
        response = transfer.request(task.request, _no_secret)
        return CollectedOutputs(response.body, status_code=response.status_code, headers=response.headers)
    if task.listing is not None:
        return CollectedOutputs(json.dumps(transfer.keys(task.listing, _no_secret)))
    return CollectedOutputs(transfer.text_of(task.content or {}, _no_secret, MAX_OUTPUT_BYTES))


def _carry_out(moves: Moves) -> CollectedOutputs:
    try:
        for artifact, path in moves.loads:
            _load(artifact, path)
        _delete(moves.deletions)
        return _answer(moves.task) if moves.task else _save(moves.saves)
    except transfer.MoveError as error:
        return CollectedOutputs(lost=str(error))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So that half a download is removed.
    question, answer = map(Path, sys.argv[1:])
    answer.write_bytes(msgspec.json.encode(_carry_out(msgspec.json.decode(question.read_bytes(), type=Moves))))
