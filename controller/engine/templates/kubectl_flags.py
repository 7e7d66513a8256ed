"""The part of kubectl's command line that a resource template's `flags` may use."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tiphys.controller.engine.errors import SpecError
from tiphys.controller.engine.spec.quantities import duration, integer

ACTIONS = ("get", "create", "apply", "replace", "patch", "delete")
MERGE_STRATEGIES = ("strategic", "merge", "json")

_WRITES = ("create", "apply", "replace")
_TRUTHS = dict.fromkeys(("1", "t", "T", "true", "TRUE", "True"), "true")
_TRUTHS |= dict.fromkeys(("0", "f", "F", "false", "FALSE", "False"), "false")


class UnsupportedFlag(SpecError):
    """kubectl may have the flag, but Tiphys does not."""


@dataclass(frozen=True)
class _Flag:
    actions: tuple[str, ...]
    alone: str | None = None  # What it means with no `=value`. Without this, it takes the next word.
    choices: dict[str, str] | None = None


def _switch(*actions: str) -> _Flag:
    return _Flag(actions, "true", _TRUTHS)


def _among(*words: str, **synonyms: str) -> dict[str, str]:
    return {word: word for word in words} | synonyms


_FLAGS = {
    "all": _switch("delete"),
    "all-namespaces": _switch("delete"),
    "cascade": _Flag(
        ("delete", "replace"),
        "background",
        _among("background", "foreground", "orphan", true="background", false="orphan"),
    ),
    "dry-run": _Flag(
        (*_WRITES, "patch", "delete"), "client", _among("none", "client", "server", true="client", false="none")
    ),
    "field-manager": _Flag((*_WRITES, "patch")),
    "field-selector": _Flag(("get", "delete")),
    "force": _switch("delete", "replace"),
    "force-conflicts": _switch("apply"),
    "grace-period": _Flag(("delete", "replace")),
    "ignore-not-found": _switch("get", "delete"),
    "namespace": _Flag(ACTIONS),
    "now": _switch("delete"),
    "output": _Flag(ACTIONS),  # Argo appends its own, which wins.
    "save-config": _switch("create", "replace"),
    "selector": _Flag(("get", "delete")),
    "server-side": _switch("apply"),
    "subresource": _Flag(("get", "patch", "replace"), choices=_among("status", "scale", "resize")),
    "timeout": _Flag(("delete", "replace")),
    "type": _Flag(("patch",), choices=_among(*MERGE_STRATEGIES)),
    "validate": _Flag(_WRITES, "strict", _among("strict", "warn", "ignore", true="strict", false="ignore")),
    "wait": _switch("delete", "replace"),
}
# These change only what kubectl prints or how long it waits for an answer.
_IGNORED = {
    "allow-missing-template-keys": _switch(*ACTIONS),
    "no-headers": _switch("get"),
    "request-timeout": _Flag(ACTIONS),
    "show-managed-fields": _switch(*_WRITES, "get", "patch"),
    "v": _Flag(ACTIONS),
}
_SHORT = {"A": "all-namespaces", "l": "selector", "n": "namespace", "o": "output", "v": "v"}


def parse_flags(action: str, flags: Sequence[str]) -> tuple[tuple[str, ...], dict[str, str]]:
    """The words that name objects, and the flags by their long names."""
    words = list[str]()
    found = dict[str, str]()
    rest = iter(flags)
    for word in rest:
        if word.startswith("-") and word != "-":
            name, value = _flag(action, word, rest)
            if name not in _IGNORED:
                found[name] = value
        else:
            words.append(word)
    return tuple(words), found


def _flag(action: str, word: str, rest: Iterator[str]) -> tuple[str, str]:
    if word.startswith("--"):
        written, equals, given = word.partition("=")
        name = written[2:]
        value = given if equals else None
    else:
        written = word[:2]
        name = _SHORT.get(word[1], "")
        value = word[2:].removeprefix("=") or None
    flag = _FLAGS.get(name) or _IGNORED.get(name)
    if flag is None or action not in flag.actions:
        known = ", ".join(f"--{each}" for each in _FLAGS if action in _FLAGS[each].actions)
        raise UnsupportedFlag(f"the flag {written} is not supported for {action}, which takes {known}")
    if value is None and (value := flag.alone or next(rest, None)) is None:
        raise SpecError(f"the flag {written} needs a value")
    return name, value if "{{" in value else _checked(name, flag, value)


def _checked(name: str, flag: _Flag, value: str) -> str:
    if name == "grace-period":
        return str(integer(value, "--grace-period"))
    if name == "timeout":
        return str(duration(value, "--timeout"))
    if flag.choices and value not in flag.choices:
        raise SpecError(f"--{name} must be one of {', '.join(dict.fromkeys(flag.choices.values()))}, not {value!r}")
    return flag.choices[value] if flag.choices else value
