"""A plain pod's command that cannot be started, reported as the wrapper and Argo's executor report it.

Retry expressions and later steps read the exit code and the message, which must not depend on the kind of pod.
"""

import re

from tiphys.controller.model.pods import EXECUTOR_ERROR_CODE, Exit

_START_REASONS = ("StartError", "ContainerCannotRun")
# runc and Argo both look for the program with Go's library, so they use the same words.
_NOT_FOUND = re.compile(r'(exec: "(?P<program>(?:[^"\\]|\\.)*)": .*?)(?:: unknown)?$')
_EXECUTORS = ("/tiphys-exec", "/argoexec")
# If the kernel refuses the program, the container has started already. runc prints this, and exits.
_NOT_EXECUTED = re.compile(r"exec (\S+: (?:no such file or directory|exec format error|permission denied))")
_NOT_EXECUTED_CODES = (1, 255)


def as_from_executor(exit: Exit, output: str) -> Exit:
    """`output` is the end of the container's log. Any other exit is returned as it is."""
    if exit.reason in _START_REASONS:
        if (found := _NOT_FOUND.search(exit.message)) and not found["program"].endswith(_EXECUTORS):
            return Exit(EXECUTOR_ERROR_CODE, "Error", f"failed to find name in PATH: {found[1]}")
    elif exit.code in _NOT_EXECUTED_CODES and (found := _NOT_EXECUTED.fullmatch(output)):
        return Exit(EXECUTOR_ERROR_CODE, "Error", f"failed to start command: fork/exec {found[1]}")
    return exit
