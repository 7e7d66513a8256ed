"""The program that transfers a step's artifacts. As a process it can be stopped like the step, and blocks nothing."""

import json
import signal
import sys
from pathlib import Path

import msgspec

from tiphys.controller.executor.artifacts import transfer
from tiphys.controller.executor.artifacts.errors import ArtifactNotFound, TransferError
from tiphys.controller.model.artifacts import Artifact, key_of
from tiphys.controller.model.pods import MAX_OUTPUT_BYTES, CollectedOutputs, HelperAction


class TransferRequest(msgspec.Struct):
    """What the program is to do. It replies with `CollectedOutputs`."""

    loads: list[tuple[Artifact, str]] = []  # Each with its path.
    saves: list[tuple[Artifact, str]] = []
    deletions: tuple[Artifact, ...] = ()
    helper_action: HelperAction | None = None


def _no_secret(name: str, key: str) -> bytes:
    raise TransferError("a local run has no Secrets")


def _load(artifact: Artifact, path: str) -> None:
    try:
        transfer.load(artifact, Path(path), _no_secret)
    except TransferError as error:
        if not (isinstance(error, ArtifactNotFound) and artifact.get("optional")):
            raise TransferError(f"artifact {artifact['name']} failed to load: {error}") from error


def _save(saves: list[tuple[Artifact, str]]) -> CollectedOutputs:
    saved = []
    unsaved = {}
    for artifact, path in saves:
        try:
            transfer.save(artifact, Path(path), _no_secret)
        except TransferError as error:
            if not (isinstance(error, ArtifactNotFound) and artifact.get("optional")):
                unsaved[artifact["name"]] = str(error)
        else:
            saved.append(artifact["name"])
    return CollectedOutputs(saved=tuple(saved), unsaved=unsaved)


def _delete(artifacts: tuple[Artifact, ...]) -> None:
    problems = []
    for artifact in artifacts:
        try:
            transfer.delete(artifact, _no_secret)
        except TransferError as error:
            problems.append(f"{key_of(artifact)}: {error}")
    if problems:
        raise TransferError("; ".join(problems[:10]))


def _run_helper_action(helper_action: HelperAction) -> CollectedOutputs:
    if helper_action.request is not None:
        response = transfer.request(helper_action.request, _no_secret, MAX_OUTPUT_BYTES)
        return CollectedOutputs(response.body, status_code=response.status_code, headers=response.headers)
    if helper_action.listing is not None:
        return CollectedOutputs(json.dumps(transfer.keys(helper_action.listing, _no_secret)))
    return CollectedOutputs(transfer.text_of(helper_action.content or {}, _no_secret, MAX_OUTPUT_BYTES))


def _handle(request: TransferRequest) -> CollectedOutputs:
    try:
        for artifact, path in request.loads:
            _load(artifact, path)
        _delete(request.deletions)
        return _run_helper_action(request.helper_action) if request.helper_action else _save(request.saves)
    except TransferError as error:
        return CollectedOutputs(lost=str(error))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So that half a download is removed.
    request_file, response_file = map(Path, sys.argv[1:])
    request = msgspec.json.decode(request_file.read_bytes(), type=TransferRequest)
    response_file.write_bytes(msgspec.json.encode(_handle(request)))
