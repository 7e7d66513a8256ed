"""`tiphys events --where`: filtering events with a CEL condition."""

import contextlib
import difflib
import functools
import re
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
import msgspec.inspect

from tiphys.controller.audit.list_runs import stream_identity
from tiphys.controller.audit.runs.indexed_run import IndexedRun
from tiphys.controller.audit.search import EventPredicate, FoundEvent
from tiphys.controller.expressions.cel.evaluate import Absent, evaluate
from tiphys.controller.expressions.errors import ExpressionError, Failure, abridged, explained
from tiphys.controller.expressions.limits import metered
from tiphys.controller.expressions.resource.cel_condition import CelCondition
from tiphys.controller.model.events.codec import KINDS
from tiphys.store.records import Stream

VARIABLES = ("kind", "node", "host", "event", "workflow", "seq", "time")
WORKFLOW_FIELDS = ("uid", "namespace", "name", "labels", "pipeline")

_EPOCH = datetime.fromtimestamp(0, UTC)
_CACHE_SIZE = 4096
_HAS = re.compile(r"\bhas\b")


class _Condition(CelCondition):
    def matches(self, fields: Mapping[str, Any]) -> bool | None:
        """None if the answer depends on a field that is not given."""
        try:
            return evaluate(self._tree, self._object_from(fields))
        except Absent:
            return None


class EventFilter(EventPredicate):
    """A predicate on events. An event that lacks a field in the condition does not match.

    An evaluation costs as much as reading a hundred events, and most events agree on the fields that it reads. So
    results are cached, and `seq` and `time`, which always differ, are supplied only when the result depends on them.
    """

    def __init__(self, source: str) -> None:
        with explained("condition", source):
            self._condition = _Condition(source)
            paths = self._condition.paths
            for path in paths.values():
                _check_path(path)
        of_workflow = [path[1:2] for path in paths.values() if path[0] == "workflow"]
        self.reads_index = any(field in ((), ("labels",), ("pipeline",)) for field in of_workflow)
        self._reads_only_workflow = len(of_workflow) == len(paths)
        # `has` answers for a field that is not given, where anything else leaves the question open.
        self._can_judge_streams = self._reads_only_workflow or bool(of_workflow and not _HAS.search(source))
        self._cacheable_paths = {name: path for name, path in paths.items() if path[0] not in ("seq", "time")}
        self._reads_event = any(path[0] == "event" for path in paths.values())
        self._evaluate_cached = functools.lru_cache(_CACHE_SIZE)(self._evaluate_json)

    def may_match(self, stream: Stream, run: IndexedRun | None) -> bool:
        if self._can_judge_streams:
            with contextlib.suppress(ExpressionError):  # An event raises it again, unless that is settled otherwise.
                fields = self._fields({"workflow": _workflow(stream, run)})
                matches = self._evaluate_cached(msgspec.json.encode(fields))
                return not self._reads_only_workflow if matches is None else matches
        return True

    def matches(self, found: FoundEvent, run: IndexedRun | None) -> bool:
        """Raises ExpressionError."""
        record = found.record
        variables = {
            "kind": record.kind,
            "node": getattr(found.event, "node", ""),
            "host": found.host,
            "event": self._reads_event and msgspec.json.decode(record.body),
            "workflow": _workflow(found.stream, run),
        }
        fields = self._fields(variables)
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

    def _fields(self, variables: dict[str, Any]) -> dict[str, Any]:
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


def _workflow(stream: Stream, run: IndexedRun | None) -> Mapping[str, object]:
    if run is None:
        return stream_identity(stream)
    return {**stream_identity(stream), "labels": run.all_labels, "pipeline": run.pipeline.name if run.pipeline else ""}


def _check_path(path: tuple[str, ...]) -> None:
    """A name that nothing can have would silently match no event."""
    if path[0] not in VARIABLES:
        raise Failure(f"there is no variable {path[0]}, only {', '.join(VARIABLES)}")
    if path[0] == "event":
        _check_event_path(path)
        return
    length = 1
    if path[0] == "workflow" and len(path) > 1:
        if path[1] not in WORKFLOW_FIELDS:
            raise Failure(f"workflow has no field {abridged(path[1], 80)}, only {', '.join(WORKFLOW_FIELDS)}")
        length = 3 if path[1] == "labels" else 2
    if len(path) > length:
        advice = '; write a key with dots as workflow.labels["a.b"]' if length == 3 else ""
        raise Failure(f"{'.'.join(path[:length])} has no fields{advice}")


def _check_event_path(path: tuple[str, ...]) -> None:
    types: Collection[msgspec.inspect.Type] = msgspec.inspect.multi_type_info(list(KINDS.values()))
    for depth, key in enumerate(path[1:], 1):
        types = [each for type in types for each in _alternatives(type)]
        if any(isinstance(each, msgspec.inspect.AnyType | msgspec.inspect.DictType) for each in types):
            return
        structs = [each for each in types if isinstance(each, msgspec.inspect.StructType)]
        fields = [(field.encode_name, field.type) for each in structs for field in each.fields]
        fields += [(each.tag_field, msgspec.inspect.StrType()) for each in structs if each.tag_field]
        if not (types := [type for name, type in fields if name == key]):
            near = difflib.get_close_matches(key, {name for name, _ in fields}, n=1)
            advice = f"; did you mean {near[0]}?" if near else ""
            raise Failure(f"no event has the field {abridged('.'.join(path[1 : depth + 1]), 80)}{advice}")


def _alternatives(type: msgspec.inspect.Type) -> Iterator[msgspec.inspect.Type]:
    yield from type.types if isinstance(type, msgspec.inspect.UnionType) else (type,)
