"""A program that runs `jsonPath` and `jqFilter` queries over one object, and can do nothing else.

It reads a request from standard input, and prints either the outputs by name or one error.
"""

import json
import os
import resource
import signal
import sys
from typing import Any

CPU_SECONDS = 1
MEMORY_BYTES = 512 << 20

_HTML_ESCAPES = str.maketrans({character: f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"})


def as_output(value: Any) -> str:
    """Strings as they are, and the rest as Go writes JSON."""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True).translate(_HTML_ESCAPES)


def _answer(request: dict[str, Any]) -> dict[str, str] | str:
    import jq

    from controller.expressions.kubectl_paths import render

    _confine()
    live, outputs = request["object"], {}
    # kubectl leaves these out of its JSON, and so out of what a filter sees.
    shown = live | {"metadata": {key: value for key, value in live["metadata"].items() if key != "managedFields"}}
    for name, query in request["queries"].items():
        try:
            if source := query.get("jq_filter"):
                outputs[name] = "\n".join(map(as_output, jq.compile(source).input_value(shown))).strip()
            else:
                outputs[name] = render(source := query.get("json_path", ""), shown, as_output)
        except (ValueError, RecursionError) as error:
            return f"outputs.parameters.{name}: {source[:200]!r}: {' '.join(str(error).split())[:500]}"
        if len(outputs[name].encode(errors="replace")) > request["longest"]:
            return f"outputs.parameters.{name} is longer than the limit of {request['longest']} bytes"
    return outputs


def _confine() -> None:
    """jq can read the environment, and load files as modules."""
    os.environ.clear()
    for limit, value in ((resource.RLIMIT_NOFILE, 3), (resource.RLIMIT_CORE, 0), (resource.RLIMIT_AS, MEMORY_BYTES)):
        resource.setrlimit(limit, (value, value))
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # Its signal has no handler, so it ends even a loop in C.


if __name__ == "__main__":
    sys.stdout.buffer.write(
        json.dumps(_answer(json.load(sys.stdin.buffer)), ensure_ascii=False).encode(errors="replace")
    )
