"""The builtins, and Argo's additions, that turn one type or encoding into another."""

import base64
import math
import re
from typing import Any

from tiphys.controller.expressions.cel.functions import Library
from tiphys.controller.expressions.errors import Failure
from tiphys.controller.expressions.expr.library import jsonpath
from tiphys.controller.expressions.expr.operators import as_index
from tiphys.controller.expressions.go.times import Duration, NamedNumber
from tiphys.controller.expressions.go.values import from_bytes, go_string, kind_of, marshal, to_bytes, unmarshal

FUNCTIONS = Library()

# Python's own parsers also take spaces and other scripts' digits.
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}")
_FLOAT = re.compile(r"[-+]?([0-9_]++\.?[0-9_]*+|\.[0-9_]++)(e[-+]?[0-9]++)?", re.IGNORECASE)
_NOT_FINITE = re.compile(r"[-+]?inf(inity)?|nan", re.IGNORECASE | re.ASCII)


@FUNCTIONS.define("int asInt")
def to_int(value: str | int | float | Duration | NamedNumber) -> int:
    if isinstance(value, NamedNumber):
        return value.number
    if isinstance(value, Duration):
        return value.nanoseconds
    if not isinstance(value, str):
        return as_index(value)
    if not _INTEGER.fullmatch(value) or not -(1 << 63) <= int(value) < 1 << 63:
        raise Failure("not an integer")
    return int(value)


@FUNCTIONS.define("float asFloat")
def to_float(value: str | int | float) -> float:
    if not isinstance(value, str) or _NOT_FINITE.fullmatch(value):
        return float(value)
    if not _FLOAT.fullmatch(value) or math.isinf(float(value)):
        raise Failure("not a number")
    return float(value)


@FUNCTIONS.define("fromJSON")
def from_json(text: str) -> Any:
    return unmarshal(text)


@FUNCTIONS.define("jsonpath")
def _jsonpath(text: str, path: str) -> Any:
    return jsonpath.query(unmarshal(text), path)


@FUNCTIONS.define("toBase64")
def to_base64(text: str) -> str:
    return base64.b64encode(to_bytes(text)).decode()


@FUNCTIONS.define("fromBase64")
def from_base64(text: str) -> str:
    return from_bytes(base64.b64decode(text.replace("\n", "").replace("\r", ""), validate=True))


FUNCTIONS.add("type", kind_of, flat_cost=True)
FUNCTIONS.add("string", lambda value: go_string(value))
FUNCTIONS.add("toJson", lambda value: marshal(value))
FUNCTIONS.add("toJSON", lambda value: marshal(value, "  "))
