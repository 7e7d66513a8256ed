"""Accepted differences in inputs and outputs that are absent, or cannot be evaluated."""

import functools
import re

from tests.harness.differential.accepted.course.parting import (
    ARGUMENT,
    Rule,
    argo_says,
    parting,
    written_under,
)
from tests.harness.differential.accepted.runs import UNSUCCESSFUL, Runs
from tests.harness.differential.differences import Difference


def _readers_of_a_skipped_default(runs: Runs) -> list[str]:
    """The templates whose output, or the loops whose list, has the default of a step that never ran, as written."""
    argo, tiphys = runs.argo, runs.tiphys
    skipped = (name for name in argo.names if argo.field(name, "phase") in ("Skipped", "Omitted"))
    defaults = written_under("valueFrom", runs.case)

    def has_unread_default(template: str) -> bool:
        theirs, ours = (run.field(template, "outputs", "parameters", "out", "value") for run in (argo, tiphys))
        is_unread = any(tag in defaults and tag not in ours for tag in re.findall(r"\{\{.*?\}\}", theirs))
        is_measured = theirs != ours and "len(" in defaults and re.search(r"'default': .[^,]*\{\{", defaults)
        return bool(is_unread or is_measured) and argo.field(template, "phase") == tiphys.field(template, "phase")

    templates = set(map(argo.boundary_of, skipped))
    unparsed = (name for name in argo.saying("^withParam value could not") if argo.boundary_of(name) in templates)
    quoting = {name: re.findall(r"\{\{.*?\}\}", argo.field(name, "message")) for name in unparsed}
    loops = [name for name, tags in quoting.items() if any(tag in defaults for tag in tags)]
    return [*filter(has_unread_default, templates), *loops]


def _failing_expressions_in_inputs(runs: Runs) -> list[str]:
    """The steps that Argo failed over an expression that stayed as it was written in their template's input."""
    argo = runs.argo

    def fails_over_its_input(name: str) -> bool:
        written = re.findall(r"\{\{=(.*?)\}\}", argo.field(argo.boundary_of(name), *ARGUMENT))
        if runs.tiphys.field(name, "phase") != "Error":  # Argo evaluates all that is written within a step at once.
            within = written_under("hooks", runs.case) + written_under("inline", runs.case)
            written += re.findall(r"\{\{=(.*?)\}\}", within)
        return any(source in argo.field(name, "message") for source in written)

    return list(filter(fails_over_its_input, argo.saying("failed to evaluate expression")))


def _optional_inputs_lost(runs: Runs) -> list[str]:
    argo = runs.argo
    bare = [name for name in argo.names if argo.field(name, "inputs", "artifacts", "in", "path")]
    given = {name: functools.partial(runs.tiphys.field, name, "inputs", "artifacts", "in") for name in bare}
    has_skipped = any(argo.field(name, "phase") == "Skipped" for name in argo.names)
    bare = [name for name in bare if given[name]("optional") or (given[name]("raw", "data") and has_skipped)]
    fields = ("optional",), ("s3", "key"), ("raw", "data")
    lost = [name for name in bare if not any(argo.field(name, "inputs", "artifacts", "in", *each) for each in fields)]
    patched = argo.saying("^Failed to substitute the PodSpecPatch variables")
    unresolved = argo.saying(r'^Unable to resolve: "tasks\.[^"]*\.outputs\.artifacts') if has_skipped else []
    lost += [name for name in unresolved if runs.tiphys.field(name, "inputs", "artifacts", "in", "optional")]
    return lost + [
        name for name in patched if any(argo.field(each, "phase") == "Skipped" for each in argo.before(name))
    ]


def _required_inputs_lost(runs: Runs) -> list[str]:
    """Argo's pod has the input with no location. Only the stand-in kubelet lets such a pod get past `init`."""
    refused = runs.tiphys.saying("its argument refers to no artifact$")
    given = {name: functools.partial(runs.argo.field, name, "inputs", "artifacts", "in") for name in refused}
    return [name for name, field in given.items() if field("path") and not (field("s3", "key") or field("raw", "data"))]


def zipped_file(difference: Difference, runs: Runs) -> bool:
    """If the step failed by itself, Argo only leaves the artifact out."""
    key = runs.tiphys.field(difference.node, "outputs", "artifacts", "art", "s3", "key")
    is_left_out = difference.kind.startswith("node/*/outputs/artifacts/") and difference.argo is None
    has_failed = runs.argo.field(difference.node, "phase") in UNSUCCESSFUL
    fails = argo_says(r"^wait: Error \(exit code 64\): stat /tmp/argo/outputs/artifacts/")
    return bool((is_left_out and has_failed and key.endswith(".zip")) or fails(difference, runs))


RULES: dict[str, Rule] = {
    "skipped-default": parting(_readers_of_a_skipped_default),
    "failing-input": parting(_failing_expressions_in_inputs),
    "missing-parent": argo_says(r"\(\d+:\d+\)\n \| .*\.outputs\b"),
    "optional-input": parting(_optional_inputs_lost),
    "required-input": parting(_required_inputs_lost),
    "zipped-file": zipped_file,
}
