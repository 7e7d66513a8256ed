"""Python functions as an expression sees them: checked, metered, and named in their errors.

A function's annotations are its contract. An argument of another type is refused before the function runs, so no
function can be steered into Python's own meanings, such as `"a" * 3` or `True + 1`.
"""

import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import UnionType
from typing import Any, TypeVar

from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.go.values import kind_of, show
from tiphys.controller.expressions.limits import LimitExceeded, check_items, check_length, spend

Implementation = TypeVar("Implementation", bound=Callable[..., Any])

_TYPE_NAMES = {str: "string", list: "array", dict: "map", type(None): "nil"}
_ZERO_VALUES = (str, int, float, bool, list, dict)


@dataclass(frozen=True)
class _Signature:
    required: int
    fixed: tuple[tuple[type, ...], ...]  # an empty tuple accepts anything
    rest: tuple[type, ...] | None


@dataclass(frozen=True)
class Function:
    """An operator or function that an expression can call. `at` binds it to one call in the source."""

    name: str
    implementation: Callable[..., Any]
    symbol: str | None = None  # set for an operator
    flat_cost: bool = False  # its work does not grow with its arguments, or it pays for that itself
    reads_clock: bool = False
    nil_is_zero: bool = False  # a nil argument becomes "" or 0, as Go's reflection passes it

    @cached_property
    def _signature(self) -> _Signature:
        parameters = inspect.signature(self.implementation).parameters.values()
        fixed = [each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
        rest = [_accepted(each.annotation) for each in parameters if each.kind is each.VAR_POSITIONAL]
        required = sum(each.default is each.empty for each in fixed)
        return _Signature(required, tuple(_accepted(each.annotation) for each in fixed), rest[0] if rest else None)

    @cached_property
    def returns_bool(self) -> bool:
        return inspect.signature(self.implementation).return_annotation is bool

    def check_arity(self, count: int, position: int | None = None) -> None:
        minimum, maximum = self._signature.required, len(self._signature.fixed)
        if self._signature.rest is not None:
            if count < minimum:
                raise Failure(f"{self.name} takes at least {minimum} argument(s), not {count}", position)
        elif not minimum <= count <= maximum:
            expected = minimum if minimum == maximum else f"{minimum} to {maximum}"
            raise Failure(f"{self.name} takes {expected} argument(s), not {count}", position)

    def at(self, position: int, count: int) -> Callable[..., Any]:
        """The function for one place in the source, which its errors will point at."""
        self.check_arity(count, position)
        variadic = [self._signature.rest or ()] * count
        accepted = [*self._signature.fixed, *variadic][:count]
        checks = [(index, types) for index, types in enumerate(accepted) if types]

        def call(*arguments: Any) -> Any:
            try:
                for index, types in checks:
                    if type(arguments[index]) not in types:
                        arguments = self._converted(arguments, index, types)
                if self.flat_cost:
                    return self.implementation(*arguments)
                spend(2 + sum(map(_weight, arguments)))
                return _charge_for(self.implementation(*arguments))
            except Failure as failure:
                if failure.position is None:
                    failure.position = position
                    if not isinstance(failure, LimitExceeded):
                        failure.reason = f"{self._show_call(arguments)}: {failure.reason}"
                raise
            except (ValueError, TypeError, ArithmeticError, LookupError, AttributeError) as error:
                raise Failure(f"{self._show_call(arguments)}: {error}", position) from error

        return call

    def _converted(self, arguments: tuple[Any, ...], index: int, types: tuple[type, ...]) -> tuple[Any, ...]:
        if isinstance(arguments[index], dict) and dict in types:  # A map whose absent keys have a value.
            return (*arguments[:index], dict(arguments[index]), *arguments[index + 1 :])
        if arguments[index] is None and self.nil_is_zero and types[0] in _ZERO_VALUES:
            return (*arguments[:index], types[0](), *arguments[index + 1 :])
        expected = " or ".join(_TYPE_NAMES.get(each, each.__name__.lower()) for each in types)
        raise Failure(f"expected {expected}, got {kind_of(arguments[index])}")

    def _show_call(self, arguments: tuple[Any, ...]) -> str:
        shown = [show(argument) for argument in arguments[:8]]
        if self.symbol is None:
            return f"{self.name}({', '.join(shown)})"
        if self.symbol == "[]":
            return shown[0] + "".join(f"[{key}]" for key in shown[1:])
        return f"{self.symbol}{shown[0]}" if len(shown) == 1 else f" {self.symbol} ".join(shown)


class Library(dict[str, Function]):
    """Functions by the name that expressions use."""

    def __init__(self, prefix: str = "", *, nil_is_zero: bool = False) -> None:
        super().__init__()
        self._prefix = prefix
        self._nil_is_zero = nil_is_zero

    def add(
        self, names: str, implementation: Callable[..., Any], *, flat_cost: bool = False, reads_clock: bool = False
    ) -> None:
        for name in (self._prefix + name for name in names.split()):
            self[name] = Function(name, implementation, None, flat_cost, reads_clock, self._nil_is_zero)

    def define(
        self, names: str, *, flat_cost: bool = False, reads_clock: bool = False
    ) -> Callable[[Implementation], Implementation]:
        """Register a function under each of the space-separated names."""

        def register(implementation: Implementation) -> Implementation:
            self.add(names, implementation, flat_cost=flat_cost, reads_clock=reads_clock)
            return implementation

        return register


def _accepted(annotation: Any) -> tuple[type, ...]:
    if isinstance(annotation, UnionType):
        return tuple(each for member in typing.get_args(annotation) for each in _accepted(member))
    origin = typing.get_origin(annotation) or annotation
    unchecked = origin in (Any, Callable, inspect.Parameter.empty)
    return () if unchecked else (origin,)


def _weight(value: Any) -> int:
    kind = type(value)
    if kind is str:
        return len(value) // (128 if value.isascii() else 16)
    return len(value) // 4 if kind is list or kind is dict else 0


def _charge_for(result: Any) -> Any:
    """Checks the result's size and charges for it."""
    if type(result) is str:
        check_length(len(result))
    elif type(result) is list:
        check_items(len(result))
    spend(1 + _weight(result))
    return result
