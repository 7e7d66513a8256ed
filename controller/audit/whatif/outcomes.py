"""The OUTCOME of `--assume NODE=OUTCOME`: a word, an exit code or a mapping in YAML, or a list of those."""

import json
from typing import Annotated, Any, Literal, get_args

import msgspec
import yaml
from msgspec import Meta, Struct

from tiphys.controller.documents.yaml_files import UnreadableFile, read_values
from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.spec.quantities import duration
from tiphys.controller.model.times import SECOND

AssumedPhase = Literal["Succeeded", "Failed", "Error", "deleted", "evicted", "Pending", "Running", "cached"]
_PHASES: dict[str, str] = {phase.lower(): phase for phase in get_args(AssumedPhase)}
_DECIDES_PHASE = {
    "fields": "the conditions decide",
    "status": "the template decides",
    "containers": "their codes decide",
}
ExitCode = Annotated[int, Meta(ge=0, le=255)]


class BadAssumption(Exception):
    """An assumption that cannot be parsed or does not fit its node. The message is for the user."""


class AssumedOutcome(Struct, frozen=True, forbid_unknown_fields=True):
    """How a node is assumed to end. Its fields are the keys that a user writes."""

    phase: AssumedPhase = "Succeeded"
    exit: ExitCode | None = None
    after: int = SECOND  # From the request to the end.
    message: str = ""
    result: str | None = None
    outputs: dict[str, str | None] = {}  # None is a file that was not written.
    fields: tuple[dict[str, Any], ...] = ()  # An object, each time that it is seen.
    containers: dict[str, ExitCode] = {}  # Those of a containerSet.
    status: Annotated[int, Meta(ge=100, le=599)] | None = None  # Of an HTTP response.
    headers: dict[str, str] = {}

    def reject_keys(self, subject: str, *keys: str) -> None:
        """Raise BadAssumption if it has one of these keys or phases, which mean nothing for `subject`."""
        for key in keys:
            if key == self.phase or getattr(self, key, None) not in (None, (), {}):
                raise BadAssumption(f"'{key}' does not apply to {subject}")


def parse_outcomes(text: str) -> list[AssumedOutcome]:
    try:
        values = [value for _, value in read_values(text.encode(), "OUTCOME")]
        if len(values) != 1 or values[0] == []:
            raise BadAssumption("it has no outcome")
        typed = values[0]
        written = yaml.load(text, yaml.CBaseLoader)
        typed = _keys_as_written(typed, written)
        pairs = zip(typed, written, strict=True) if isinstance(typed, list) else [(typed, written)]
        outcomes = [_outcome(*pair) for pair in pairs]
        if len(outcomes) > 1 and any(each.phase == "cached" for each in outcomes):
            raise BadAssumption("cached cannot be part of a list")
        return outcomes
    except UnreadableFile as error:
        raise BadAssumption(f"the outcome is not YAML: {error.cause}") from error
    except (msgspec.ValidationError, SpecError, ValueError, yaml.YAMLError) as error:
        raise BadAssumption(str(error)) from error


def _keys_as_written(typed: Any, written: Any) -> Any:
    """To Kubernetes' YAML, a key such as `n` or `on` is a boolean."""
    if isinstance(typed, dict):
        return {key: _keys_as_written(value, written[key]) for key, value in zip(written, typed.values(), strict=True)}
    if isinstance(typed, list):
        return [_keys_as_written(*pair) for pair in zip(typed, written, strict=True)]
    return typed


def _outcome(typed: Any, written: Any) -> AssumedOutcome:
    """Results and outputs are text, and are taken as written: YAML would make 1.10 a number and `no` false."""
    if not isinstance(typed, dict):
        return _outcome({"exit" if type(typed) is int else "phase": typed}, {})
    given = dict(typed)
    if "phase" not in given:
        given["phase"] = "Failed" if given.get("exit") else "Succeeded"
    elif deciding := next((key for key in _DECIDES_PHASE if key in given), None):
        raise BadAssumption(f"give a phase or {deciding}, not both: with {deciding}, {_DECIDES_PHASE[deciding]}")
    if (phase := _PHASES.get(str(given["phase"]).lower())) is None:
        words = ", ".join(_PHASES.values())
        raise BadAssumption(f"{given['phase']!r} is not an exit code, a mapping such as {{exit: 2}}, or one of {words}")
    given["phase"] = phase
    if "after" in given:
        given["after"] = duration(str(given["after"]), "after")
    for key in given.keys() & {"result", "message"}:
        given[key] = _text(given[key], written.get(key))
    for key in ("outputs", "headers"):
        if isinstance(values := given.get(key), dict):
            given[key] = {name: _text(value, written.get(key, {}).get(name)) for name, value in values.items()}
    if isinstance(given.get("fields"), dict):
        given["fields"] = [given["fields"]]
    outcome = msgspec.convert(given, AssumedOutcome)
    possible_phases = ("Failed", "deleted", "evicted") if outcome.exit else ("Succeeded",)
    if outcome.exit is not None and phase not in possible_phases:
        raise BadAssumption(f"exit code {outcome.exit} does not go with {phase}")
    return outcome


def _text(typed: Any, written: Any) -> str | None:
    if typed is None:
        return None
    return written if isinstance(written, str) else json.dumps(typed, ensure_ascii=False, separators=(",", ":"))
