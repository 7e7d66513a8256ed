"""A resource template's `successCondition` and `failureCondition`.

Text that is a valid selector is a selector; anything else is CEL. A selector's commas mean AND for success and OR
for failure, as in Argo. But a failure clause that success needs as well would make success impossible, so it is
read as a guard on the other failure clauses.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Protocol

from tiphys.controller.expressions.errors import Failure, explained
from tiphys.controller.expressions.go.values import Value
from tiphys.controller.expressions.limits import LimitExceeded, cached, metered
from tiphys.controller.expressions.resource.selector import parse_selector

Condition = Literal["success", "failure"]
Outcome = Literal["succeeded", "failed", "waiting"]

_ABSENT: Any = object()


class _Test(Protocol):
    """A selector's clause, or a whole CEL condition."""

    @property
    def text(self) -> str: ...

    @property
    def paths(self) -> Mapping[str, tuple[str, ...]]:
        """The fields read, by dotted name."""

    @property
    def meaning(self) -> object: ...

    def holds(self, fields: Mapping[str, Value]) -> bool: ...


@dataclass(frozen=True)
class EvaluatedClause:
    """One clause of a condition, and whether it held."""

    condition: Condition
    text: str
    values: dict[str, Value]  # the fields that it read; absent ones are left out
    holds: bool


@dataclass(frozen=True)
class Verdict:
    """What the conditions say of an object, with a message in Argo's words."""

    outcome: Outcome
    message: str
    clauses: tuple[EvaluatedClause, ...]


class ResourceConditions:
    """Both conditions, parsed. Get them from `parse_resource_conditions`."""

    shared_clauses: tuple[str, ...]  # the failure selector's clauses that the success selector has too
    failure_has_several_clauses: bool
    failure_reading: str

    def __init__(self, success: str, failure: str) -> None:
        self._success = _parse("success", success)
        self._failure = _parse("failure", failure)
        needed = {test.meaning for test in self._success}
        shared = [test.text for test in self._failure if test.meaning in needed]
        rest = [test.text for test in self._failure if test.meaning not in needed]
        # The step fails when all guards and any one trigger hold.
        self._guards = shared if rest else []
        self._triggers = rest or shared
        self._paths = {name: path for test in (*self._failure, *self._success) for name, path in test.paths.items()}
        self.shared_clauses = tuple(shared)
        self.failure_has_several_clauses = len(self._failure) > 1
        self.failure_reading = _describe_failure(self._guards, self._triggers)

    def project(self, obj: Mapping[str, Any]) -> dict[str, Value]:
        """The fields that the conditions read, by dotted path. Absent ones are left out."""
        found = {name: _look_up(obj, path) for name, path in self._paths.items()}
        return {name: value for name, value in found.items() if value is not _ABSENT}

    def judge(self, fields: Mapping[str, Value]) -> Verdict:
        """Failure is decided first. Raises ExpressionError if CEL cannot be evaluated on fields that do exist."""
        failure = [_evaluate_clause("failure", test, fields) for test in self._failure]
        success = [_evaluate_clause("success", test, fields) for test in self._success]
        clauses = (*failure, *success)
        holding = {clause.text for clause in failure if clause.holds}
        trigger = next((text for text in self._triggers if text in holding), None)
        if trigger is not None and holding.issuperset(self._guards):
            decisive = ",".join([*self._guards, trigger])
            return Verdict("failed", f"failure condition '{decisive}' evaluated true", clauses)
        if unmet := [clause.text for clause in success if not clause.holds]:
            return Verdict("waiting", f"success condition '{unmet[0]}' evaluated false", clauses)
        if not success:
            return Verdict("succeeded", "there is no success condition to wait for", clauses)
        return Verdict("succeeded", f"success condition '{','.join(c.text for c in success)}' evaluated true", clauses)


def parse_resource_conditions(success: str, failure: str) -> ResourceConditions:
    """Raises ExpressionError. The cache takes one string, so the two are joined with the length of the first."""
    return _parse_both(f"{len(success)}:{success}{failure}")


@partial(cached, growth=1000)
def _parse_both(key: str) -> ResourceConditions:
    length, _, both = key.partition(":")
    return ResourceConditions(both[: int(length)], both[int(length) :])


def _parse(condition: Condition, source: str) -> tuple[_Test, ...]:
    with explained(f"{condition} condition", source):
        try:
            return parse_selector(source)
        except LimitExceeded:
            raise
        except Failure as failure:
            return (_parse_cel(source, failure),)


def _parse_cel(source: str, as_selector: Failure) -> _Test:
    from tiphys.controller.expressions.resource.cel_condition import CelCondition

    try:
        return CelCondition(source)
    except Failure as failure:
        failure.reason = f"as a selector, {as_selector.reason}; as CEL, {failure.reason}"
        raise


def _evaluate_clause(condition: Condition, test: _Test, fields: Mapping[str, Value]) -> EvaluatedClause:
    values = {name: fields[name] for name in test.paths if name in fields}
    with explained(f"{condition} condition", test.text), metered():
        return EvaluatedClause(condition, test.text, values, test.holds(values))


def _look_up(value: Any, path: Iterable[str]) -> Any:
    for key in path:
        if isinstance(value, Mapping):
            value = value.get(key, _ABSENT)
        elif isinstance(value, list) and key.isascii() and key.isdigit() and int(key) < len(value):
            value = value[int(key)]
        else:
            return _ABSENT
    return value


def _describe_failure(guards: list[str], triggers: list[str]) -> str:
    if not triggers:
        return "No condition fails the step."
    quoted = ", ".join(f"'{text}'" for text in triggers)
    trigger = f"{quoted} holds" if len(triggers) == 1 else f"any one of {quoted} holds"
    return "The step fails when " + " and ".join([*(f"'{text}' holds" for text in guards), trigger]) + "."
