"""Everything that differs between two runs."""

from collections.abc import Iterator
from dataclasses import dataclass

from tiphys.controller.audit.diff import submission
from tiphys.controller.audit.diff.changes import Change, Comparer
from tiphys.controller.audit.diff.images import ImageChange, image_changes
from tiphys.controller.audit.diff.run_facts import RunFacts
from tiphys.controller.audit.diff.slower import SlowerStep, StageTimes, slower_steps, stage_times
from tiphys.controller.audit.diff.step_differences import StepDifference, step_differences
from tiphys.controller.audit.diff.step_pairs import step_pairs
from tiphys.controller.audit.timing.critical_path import critical_path, totals_of
from tiphys.controller.model.names import LOCAL_ORIGIN
from tiphys.controller.model.state.fold_recorded import recorded_of
from tiphys.controller.model.wording import listed


@dataclass(frozen=True, slots=True)
class RunDiff:
    before: RunFacts
    after: RunFacts
    spec: list[submission.SpecChange]
    parameters: list[Change]
    config_maps: list[submission.ConfigMapChange]
    images: list[ImageChange]
    steps: list[StepDifference]  # In the order of their start.
    stages: list[StageTimes]  # On the two critical paths.
    slower: list[SlowerStep]
    notes: list[str]  # What could have changed without the log showing it.


def compare_runs(before: RunFacts, after: RunFacts) -> RunDiff:
    """If either run is redacted, both must be."""
    comparer = Comparer(before, after)
    pairs = step_pairs(before, after)
    paths = critical_path(before.timing), critical_path(after.timing)
    return RunDiff(
        before,
        after,
        spec=submission.spec_changes(comparer),
        parameters=submission.parameter_changes(comparer),
        config_maps=submission.config_map_changes(comparer),
        images=image_changes(before, after, pairs),
        steps=step_differences(comparer, pairs),
        stages=stage_times(*(totals_of(segment.stage for segment in path) for path in paths)),
        slower=slower_steps(before, after, pairs, paths[1]),
        notes=list(_notes(before, after)),
    )


def _notes(before: RunFacts, after: RunFacts) -> Iterator[str]:
    for run in (before, after):
        if not run.state.finished:
            yield f"{run.run.full_name} has not finished, so its steps are compared as far as they have got."
        if len(run.timing.executions) > 1:
            yield f"{run.run.full_name} was retried or taken back. Each step is compared as it last ran."
    if after.run.info.redacted:
        yield "Values, scripts and images are redacted, so no change in them shows."
        return
    if lacking := [run.run.full_name for run in (before, after) if _has_pods(run) and not run.image_ids]:
        yield f"The log has no image digests for {listed(lacking)}, so a tag that has moved does not show."
    if unseen := submission.config_maps_of_pods(after):
        yield f"The log does not have the ConfigMaps that pods read themselves: {listed(unseen)}."
    recorded = [run for run in (before, after) if run.is_recorded]
    if any(seen.template_ref for run in recorded for seen in recorded_of(run.state).nodes.values()):
        yield "A recorded run does not have the templates behind a templateRef, so no change in them shows."
    if any("valueFrom" in each for run in recorded for each in run.arguments.values()):
        yield "A recorded run has a workflow parameter from a ConfigMap only where a step was given it."


def _has_pods(run: RunFacts) -> bool:
    """Those of `tiphys run` have no images."""
    return run.run.info.stream.origin != LOCAL_ORIGIN and any(node.host for node in run.state.nodes.values())
