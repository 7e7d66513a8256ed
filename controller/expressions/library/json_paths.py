"""Argo's `jsonpath()`."""

from typing import Any

from controller.expressions.errors import Failure


def query(document: Any, path: str) -> Any:
    import jsonpath

    compiled = jsonpath.compile(path)
    found = compiled.findall([document] if isinstance(document, str) else document)
    if isinstance(compiled, jsonpath.JSONPath) and compiled.singular_query():
        if not found:
            raise Failure("nothing is at that path")
        return found[0]
    return found
