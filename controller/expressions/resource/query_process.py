"""A program that runs `jsonPath` and `jqFilter` queries over one object, and can do nothing else.

It reads a request from standard input, and prints either the outputs by name or one error. Asked only to compile
filters, it prints what is wrong with each.
"""

import json
import os
import resource
import signal
import sys
from typing import Any

COMMAND = (sys.executable, "-P", "-m", __name__)
CPU_SECONDS = 1
MEMORY_BYTES = 256 << 20

_HTML_ESCAPES = str.maketrans({character: f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"})


def as_output(value: Any) -> str:
    """Strings as they are, and the rest as Go writes JSON."""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True).translate(_HTML_ESCAPES)


def _run_queries(request: dict[str, Any]) -> dict[str, str] | str:
    import jq

    from tiphys.controller.expressions.resource.jsonpath import render

    _sandbox()
    live = request["object"]
    outputs = {}
    # kubectl leaves these out of its JSON, and so out of what a filter sees.
    shown = live | {"metadata": {key: value for key, value in live["metadata"].items() if key != "managedFields"}}
    for name, query in request["queries"].items():
        try:
            if source := query.get("jq_filter"):
                outputs[name] = "\n".join(map(as_output, jq.compile(source).input_value(shown))).strip()
            else:
                source = query.get("json_path", "")
                outputs[name] = render(source, shown, as_output)
        except (ValueError, RecursionError) as error:
            return f"outputs.parameters.{name}: {source[:200]!r}: {_cause(error)}"
        if len(outputs[name].encode(errors="replace")) > request["longest"]:
            return f"outputs.parameters.{name} is longer than the limit of {request['longest']} bytes"
    return outputs


def _compile_errors(filters: list[str]) -> dict[str, str]:
    import jq

    _sandbox()
    errors = {}
    for source in filters:
        try:
            jq.compile(source)
        except ValueError as error:
            errors[source] = _cause(error)
    return errors


def _cause(error: Exception) -> str:
    """jq goes on to repeat the filter, over a line of carets."""
    return str(error).partition("\n")[0].removeprefix("jq: error: ").replace("<top-level>, ", "").rstrip(":")[:500]


def _sandbox() -> None:
    """jq can read the environment, and load files as modules."""
    os.environ.clear()
    for limit, value in ((resource.RLIMIT_NOFILE, 3), (resource.RLIMIT_CORE, 0), (resource.RLIMIT_AS, MEMORY_BYTES)):
        resource.setrlimit(limit, (value, value))
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # Its signal has no handler, so it ends even a loop in C.


if __name__ == "__main__":
    request = json.load(sys.stdin.buffer)
    response = _compile_errors(request["compile"]) if "compile" in request else _run_queries(request)
    sys.stdout.buffer.write(json.dumps(response, ensure_ascii=False).encode(errors="replace"))
