"""From a simulated run to what `tiphys explain` would print."""

import click

from controller.audit.explaining.choosing import explainer_for
from controller.audit.explaining.finding import node_among
from controller.audit.history import History
from controller.audit.listing import Run
from controller.cli.explain import lines_of
from controller.model import codec, names
from controller.model.facts import Settings
from controller.model.fold import fold
from controller.model.summary import summary_of
from store.records import Record, Stream, StreamInfo
from tests.engine.simulator import admitted, play


def played(story: dict, name: str = "w", **admission):
    """A spec, with its world and what is said at admission among its keys, as in the engine's transcripts."""
    spec = dict(story)
    admission |= {field: spec.pop(field) for field in ("annotations", "library", "repository") if field in spec}
    world, settings = spec.pop("world", {}), Settings(**spec.pop("settings", {}))
    return play(admitted(spec, name, settings, **admission), world)


def history_of(log, is_redacted=False) -> History:
    workflow = log[0].event
    records = [
        Record(each.seq, each.time, type(each.event).__name__, each.event.FORMAT, codec.encode(each.event))
        for each in log
    ]
    stream = Stream(workflow.uid, names.CONTROLLER_ORIGIN, workflow.namespace, workflow.name)
    info = StreamInfo(stream, len(records), b"", False, "", is_redacted)
    return History(Run(info, summary_of(fold(log)), interrupted=False), records)


def printed(log, node: str = "") -> str:
    """Without the last line, which is always the same."""
    history = history_of(log)
    explainer = explainer_for(history)
    explanation = explainer.explain(node and node_among(explainer.aliases(), node, history.run.full_name))
    return click.unstyle("\n".join(list(lines_of(explanation, explainer.root_cause()))[:-2]))
