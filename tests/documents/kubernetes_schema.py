"""Writes kubernetes.json from the client's models: `python -m tests.documents.kubernetes_schema`."""

import json
import re
from pathlib import Path

from kubernetes_asyncio import client

from tiphys.controller.documents.schema import CONTAINER_KINDS, KUBERNETES_FIELDS, POD_SPEC

_PLAIN = {"str": "string", "datetime": "string", "int": "integer", "bool": "boolean", "object": "intOrString"}
# The models call a quantity a string, though it may be a number.
_OVERRIDES = {
    "limits": "{quantity}",
    "requests": "{quantity}",
    "sizeLimit": "quantity",
    "overhead": "{quantity}",
    "divisor": "quantity",
    "managedFields": "unchecked",
    "status": "unchecked",
}


def generate() -> dict[str, dict[str, str]]:
    objects: dict[str, dict[str, str]] = {}

    def shape(declared: str) -> str:
        if found := re.fullmatch(r"list\[(.*)\]", declared):
            return f"[{shape(found[1])}]"
        if found := re.fullmatch(r"dict[(\[]str, (.*)[)\]]", declared):
            return f"{{{shape(found[1])}}}"
        if declared not in _PLAIN and declared not in objects:
            model, fields = getattr(client, declared), objects.setdefault(declared, {})
            for attribute, name in model.attribute_map.items():
                fields[name] = _OVERRIDES.get(name) or shape(model.openapi_types[attribute])
        return _PLAIN.get(declared, declared)

    for root in {*KUBERNETES_FIELDS.values(), "V1ObjectMeta", POD_SPEC} - set(CONTAINER_KINDS):
        shape(root)
    return dict(sorted(objects.items()))


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(fields)}" for name, fields in generate().items())
    (Path(__file__).parents[2] / "controller/documents/kubernetes.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
