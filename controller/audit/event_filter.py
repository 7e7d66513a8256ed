"""`tiphys events --where`: filtering events with a CEL condition."""

import functools
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from tiphys.controller.audit.list_runs import stream_identity
from tiphys.controller.audit.search import FoundEvent
from tiphys.controller.expressions.cel.evaluate import Absent, evaluate
from tiphys.controller.expressions.errors import Failure, explained
from tiphys.controller.expressions.limits import metered
from tiphys.controller.expressions.resource.cel_condition import CelCondition

VARIABLES = ("kind", "node", "host", "event", "workflow", "seq", "time")

_EPOCH = datetime.fromtimestamp(0, UTC)
_CACHE_SIZE = 4096


class _Condition(CelCondition):
    def matches(self, fields: Mapping[str, Any]) -> bool | None:
        """None if the answer depends on a field that is not given."""
        try:
            return evaluate(self._tree, self._object_from(fields))
        except Absent:
            return None


class EventFilter:
    """A predicate on events. An event that lacks a field in the condition does not match.

    An evaluation costs as much as reading a hundred events, and most events agree on the fields that it reads. So
    results are cached, and `seq` and `time`, which always differ, are supplied only when the result depends on them.
    """

    def __init__(self, source: str) -> None:
        with explained("condition", source):
            self._condition = _Condition(source)
            paths = self._condition.paths
            if unknown := next((path[0] for path in paths.values() if path[0] not in VARIABLES), None):
                raise Failure(f"there is no variable {unknown}, only {', '.join(VARIABLES)}")
        self._cacheable_paths = {name: path for name, path in paths.items() if path[0] not in ("seq", "time")}
        self._reads_event = any(path[0] == "event" for path in paths.values())
        self._evaluate_cached = functools.lru_cache(_CACHE_SIZE)(self._evaluate_json)

    def __call__(self, found: FoundEvent) -> bool:
        """Raises ExpressionError."""
        fields = self._fields(found)
        record = found.record
        matches = self._evaluate_cached(msgspec.json.encode(fields))
        if matches is None and len(self._cacheable_paths) < len(self._condition.paths):
            own = {"seq": record.seq, "time": _EPOCH + timedelta(milliseconds=record.time)}
            matches = self._evaluate(fields | {name: own[name] for name in own if name in self._condition.paths})
        return bool(matches)

    def _evaluate_json(self, fields: bytes) -> bool | None:
        return self._evaluate(msgspec.json.decode(fields))

    def _evaluate(self, fields: dict[str, Any]) -> bool | None:
        with explained("condition", self._condition.text), metered():
            return self._condition.matches(fields)

    def _fields(self, found: FoundEvent) -> dict[str, Any]:
        variables = {
            "kind": found.record.kind,
            "node": getattr(found.event, "node", ""),
            "host": found.host,
            "event": self._reads_event and msgspec.json.decode(found.record.body),
            "workflow": stream_identity(found.stream),
        }
        fields = {}
        for name, path in self._cacheable_paths.items():
            value: Any = variables
            for key in path:
                if not isinstance(value, dict) or key not in value:
                    break
                value = value[key]
            else:
                fields[name] = value
        return fields
