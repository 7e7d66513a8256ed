"""From a simulated run to what `tiphys explain` would print."""

import click
from msgspec.structs import replace

from tests.engine.simulator import admitted, play
from tiphys.controller.audit.explain.node_lookup import resolve_node
from tiphys.controller.audit.explain.select_explainer import explainer_for
from tiphys.controller.audit.history import History
from tiphys.controller.audit.list_runs import Run
from tiphys.controller.cli.commands.one_run.explain import lines_of
from tiphys.controller.model import names
from tiphys.controller.model.events import codec
from tiphys.controller.model.events.values import Settings
from tiphys.controller.model.state.fold import fold
from tiphys.controller.model.status.summary import summary_of
from tiphys.store.records import Record, Stream, StreamInfo


def played(story: dict, name: str = "w", **admission):
    """A spec, with its world and its admission fields among its keys, as in the engine's transcripts."""
    spec = dict(story)
    admission |= {
        field: spec.pop(field) for field in ("annotations", "workflow_templates", "repository") if field in spec
    }
    world, settings = spec.pop("world", {}), Settings(**spec.pop("settings", {}))
    return play(admitted(spec, name, settings, **admission), world)


def history_of(log, is_redacted=False) -> History:
    workflow = log[0].event
    records = [
        Record(each.seq, each.time, each.event.KIND, each.event.FORMAT, codec.encode(each.event)) for each in log
    ]
    stream = Stream(workflow.uid, names.CONTROLLER_ORIGIN, workflow.namespace, workflow.name)
    info = StreamInfo(stream, len(records), b"", False, "", is_redacted)
    return History(Run(info, summary_of(fold(log)), interrupted=False), records)


def printed(log, node: str = "") -> str:
    """Without the last line, which is always the same."""
    history = history_of(log)
    explainer = explainer_for(history)
    explanation = explainer.explain(node and resolve_node(explainer.aliases(), node, history.run.full_name))
    return click.unstyle("\n".join(list(lines_of(explanation, explainer.root_cause()))[:-2]))


def edited(log, kind, change):
    """The log, with `change` applied to each event of one kind."""
    return [replace(each, event=change(each.event)) if isinstance(each.event, kind) else each for each in log]
