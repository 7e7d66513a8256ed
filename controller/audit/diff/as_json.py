"""What `tiphys diff -o json` prints, and the app reads."""

from tiphys.controller.audit.diff.compare import RunDiff


def diff_as_json(diff: RunDiff) -> dict[str, object]:
    return {
        "before": diff.before.run.as_json() | {"durationMs": diff.before.timing.duration},
        "after": diff.after.run.as_json() | {"durationMs": diff.after.timing.duration},
        "spec": diff.spec,
        "parameters": diff.parameters,
        "configMaps": diff.config_maps,
        "images": diff.images,
        "firstStep": next(iter(diff.steps), None),
        "steps": diff.steps,
        "stages": diff.stages,
        "slower": diff.slower,
        "notes": diff.notes,
    }
