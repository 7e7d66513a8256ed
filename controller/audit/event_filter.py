"""A CEL condition on events."""

import functools
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from tiphys.controller.audit.list_runs import identity
from tiphys.controller.audit.search import Found
from tiphys.controller.expressions.cel.evaluate import Absent, evaluate
from tiphys.controller.expressions.errors import Failure, explained
from tiphys.controller.expressions.limits import metered
from tiphys.controller.expressions.resource.cel_condition import CelCondition

VARIABLES = ("kind", "node", "host", "event", "workflow", "seq", "time")

_EPOCH = datetime.fromtimestamp(0, UTC)
_REMEMBERED = 4096


class _Condition(CelCondition):
    def verdict(self, fields: Mapping[str, Any]) -> bool | None:
        """None if it hangs on a field that is not given."""
        try:
            return evaluate(self._tree, self._object_from(fields))
        except Absent:
            return None


class Where:
    """An evaluation costs as much as reading a hundred events, and most events agree on the fields that it reads.

    So verdicts are remembered, and `seq` and `time`, on which they never agree, are given only when they matter.
    """

    def __init__(self, source: str) -> None:
        with explained("condition", source):
            self._condition = _Condition(source)
            paths = self._condition.paths
            if unknown := next((path[0] for path in paths.values() if path[0] not in VARIABLES), None):
                raise Failure(f"there is no variable {unknown}, only {', '.join(VARIABLES)}")
        self._shared = {name: path for name, path in paths.items() if path[0] not in ("seq", "time")}
        self._reads_event = any(path[0] == "event" for path in paths.values())
        self._remembered = functools.lru_cache(_REMEMBERED)(lambda text: self._verdict(msgspec.json.decode(text)))

    def __call__(self, found: Found) -> bool:
        """Raises ExpressionError."""
        fields, record = self._fields(found), found.record
        verdict = self._remembered(msgspec.json.encode(fields))
        if verdict is None and len(self._shared) < len(self._condition.paths):
            own = {"seq": record.seq, "time": _EPOCH + timedelta(milliseconds=record.time)}
            verdict = self._verdict(fields | {name: own[name] for name in own if name in self._condition.paths})
        return bool(verdict)

    def _verdict(self, fields: dict[str, Any]) -> bool | None:
        with explained("condition", self._condition.text), metered():
            return self._condition.verdict(fields)

    def _fields(self, found: Found) -> dict[str, Any]:
        variables = {
            "kind": found.record.kind,
            "node": getattr(found.event, "node", ""),
            "host": found.host,
            "event": self._reads_event and msgspec.json.decode(found.record.body),
            "workflow": identity(found.stream),
        }
        fields = {}
        for name, path in self._shared.items():
            value: Any = variables
            for key in path:
                if not isinstance(value, dict) or key not in value:
                    break
                value = value[key]
            else:
                fields[name] = value
        return fields
