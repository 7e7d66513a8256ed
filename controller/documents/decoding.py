"""Reading a document as Argo's controller does, which passes over much that `SchemaCheck` calls an error.

Argo converts an object field by field, and drops the keys that it does not know. Go's JSON decoder, which ignores the
case of keys, reads what is inside steps, and the whole document if a parameter is written as a whole number.
"""

from typing import Any, NamedTuple

from tiphys.controller.documents.findings import FieldPath, Finding
from tiphys.controller.documents.lint_rules import LintRule
from tiphys.controller.documents.messages import quoted
from tiphys.controller.documents.schema import UNSUPPORTED_FIELDS, is_choice, objects
from tiphys.controller.documents.schema_check import MAX_DEPTH

_PARAMETER_SHAPES = ("Parameter", "ValueFrom")
_ZEROS = {"string": "", "text": "", "integer": 0, "intOrString": 0, "boolean": False}
# What Argo makes of a word that is none of the field's choices.
_OTHERWISE = {
    ("GaugeSpec", "operation"): "Set",
    ("ArtifactGc", "strategy"): "Never",
    ("WorkflowArtifactGc", "strategy"): "Never",
}


class Decoded(NamedTuple):
    """`value` is the very object that was given, if there are no `changes`. None of these refuses a workflow."""

    value: Any
    changes: list[Finding]


def decode(value: Any, shape: str, where: FieldPath = (), *, any_case: bool = False) -> Decoded:
    """What Argo's controller would reject stays as it is, for `SchemaCheck` to report. `where` prefixes the paths."""
    decoder = _Decoder()
    result = decoder.walk(value, shape, where, any_case)
    if decoder.has_whole_number and not any_case and decoder.changes:
        return decode(value, shape, where, any_case=True)
    return Decoded(result if decoder.changes else value, decoder.changes)


def decode_spec(spec: Any) -> Decoded:
    return decode(spec, "Spec", ("spec",))


def decode_template_spec(spec: Any) -> Decoded:
    """The spec of a WorkflowTemplate, in which Argo follows no reference and does not validate `podGC.strategy`."""
    value, changes = decode_spec(spec)
    if isinstance(value, dict) and value.get("workflowTemplateRef"):
        value = {field: item for field, item in value.items() if field != "workflowTemplateRef"}
        message = "it is ignored in a WorkflowTemplate"
        changes.append(Finding(LintRule.NO_EFFECT, ("spec", "workflowTemplateRef"), message, refuses=False))
    match value:
        case {"podGC": {"strategy": str(word)} as gc} if not is_choice(word, objects()["PodGc"]["strategy"]):
            message = f"{quoted(word)} is not a strategy, so no pod is deleted"
            change = Finding(LintRule.INVALID_VALUE, ("spec", "podGC", "strategy"), message, refuses=False)
            return Decoded(value | {"podGC": gc | {"strategy": ""}}, [*changes, change])
    return Decoded(value, changes)


class _Decoder:
    def __init__(self) -> None:
        self.changes: list[Finding] = []
        self.has_whole_number = False  # As the value of a parameter, outside steps.
        self._objects = objects()

    def walk(self, value: Any, shape: str, where: FieldPath, any_case: bool) -> Any:
        if len(where) >= MAX_DEPTH:
            return value
        if isinstance(value, list) and shape[0] == "[" and shape != "[any]":
            return [self._item(item, shape[1:-1], (*where, index), any_case) for index, item in enumerate(value)]
        if isinstance(value, dict) and shape[0] == "{":
            return {key: self.walk(item, shape[1:-1], (*where, key), any_case) for key, item in value.items()}
        if isinstance(value, dict) and shape in self._objects:
            return self._object(value, shape, where, any_case)
        if isinstance(value, float) and value.is_integer() and shape in ("integer", "intOrString"):
            self._note(LintRule.WRONG_TYPE, where, f"{value} is read as a whole number")
            return int(value)
        return value

    def _item(self, item: Any, shape: str, where: FieldPath, any_case: bool) -> Any:
        if item is not None or where[-2] in ("args", "command"):
            return self.walk(item, shape, where, any_case)
        self._note(LintRule.WRONG_TYPE, where, "a null item is read as an empty one")
        return [] if shape[0] == "[" else _ZEROS.get(shape, {})

    def _object(self, value: dict[str, Any], shape: str, where: FieldPath, any_case: bool) -> dict[str, Any]:
        fields = self._objects[shape]
        result = {}
        for written, item in value.items():
            key = written if written in fields or item is None else self._field_for(written, value, shape, any_case)
            path = (*where, written)
            if key is None:
                self._note(LintRule.UNKNOWN_FIELD, path, f"unknown field {quoted(written)} is ignored")
                continue
            if key != written:
                self._note(LintRule.UNKNOWN_FIELD, path, f"unknown field {quoted(written)} is read as {quoted(key)}")
            if shape in _PARAMETER_SHAPES and fields.get(key) in ("text", "[text]"):
                item = self._parameter_value(item, fields[key], path, any_case)
            elif (word := _OTHERWISE.get((shape, key))) and isinstance(item, str) and not is_choice(item, fields[key]):
                self._note(LintRule.INVALID_VALUE, path, f"{quoted(item)} is read as {word}")
                item = word
            result[key] = self.walk(item, fields.get(key, "unchecked"), path, any_case or shape == "Step")
        return result

    def _field_for(self, key: str, owner: dict[str, Any], shape: str, any_case: bool) -> str | None:
        """The name under which to keep a key that is not among the object's fields. None drops it."""
        unsupported = UNSUPPORTED_FIELDS.get(shape, ())
        if shape == "Step" or key in unsupported:
            return key
        known = (*self._objects[shape], *unsupported) if any_case else ()
        field = next((each for each in known if each.lower() == str(key).lower()), None)
        # Go would merge two spellings, and `workflowRestrictions` reads the reference as written. So both are refused.
        is_reference = field == "workflowTemplateRef" or (field and shape == "WorkflowTemplateRef")
        return key if field and (is_reference or owner.get(field) is not None) else field

    def _parameter_value(self, value: Any, shape: str, where: FieldPath, any_case: bool) -> Any:
        if shape == "[text]":
            is_list = isinstance(value, list)
            return [self._parameter_value(each, "text", where, any_case) for each in value] if is_list else value
        self.has_whole_number |= type(value) is int and not any_case
        if not isinstance(value, dict | list):
            return value
        self._note(LintRule.WRONG_TYPE, where, "a list or a mapping is read as an empty string, unless it is quoted")
        return ""

    def _note(self, rule: LintRule, where: FieldPath, message: str) -> None:
        self.changes.append(Finding(rule, where, message, refuses=False))
