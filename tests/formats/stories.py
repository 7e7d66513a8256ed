"""From a story in `stories.yaml` to a stream's events."""

import asyncio
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.audit.contention import contend
from tests.audit.explain.helpers import played
from tests.engine.nodes.test_adoption import adopted, prior_node_of, retried
from tests.engine.simulator import play
from tests.recorder import argo
from tiphys.controller.engine.decide import Engine
from tiphys.controller.kube.pods.parse import summarize_pod
from tiphys.controller.model.events.recorded import PodSeen
from tiphys.controller.model.events.workflow import Entry, LogOutdated, Observation, WorkflowRetried
from tiphys.controller.model.names import CONTROLLER_ORIGIN, RECORDER_ORIGIN
from tiphys.controller.model.state.fold import fold, initial
from tiphys.controller.model.state.workflow import State
from tiphys.controller.recorder.diff import Recording
from tiphys.controller.recorder.parse import admission_of


class PlayedStory(NamedTuple):
    log: list[Entry]
    state: State
    origin: str = CONTROLLER_ORIGIN


def play_story(name: str, story: dict) -> PlayedStory:
    if "recorded" in story:
        return _recorded(story["recorded"])
    if "contended" in story:
        return _contended(name)
    adoption, retry, is_outdated = (story.pop(key, None) for key in ("adopted", "retried", "outdated"))
    run = played(story, name)
    if adoption is not None:
        run = adopted(run.state, adoption)
    if retry is not None:
        run = retried(run, retry, wiped=lambda node: node.failed)
    if is_outdated:
        run = _taken_back(run)
    return PlayedStory(run.log, run.state)


def _taken_back(run):
    log = run.log[: [isinstance(entry.event, Observation) for entry in run.log].index(True, 2)]
    engine = Engine(fold(log))
    log.append(engine.observe(LogOutdated(), run.state.time))
    list(engine.decide(LogOutdated(), log))
    prior_nodes = {name: prior_node_of(node) for name, node in engine.state.nodes.items()}
    again = WorkflowRetried(run.state.workflow, prior_nodes, taken_back=True, started=run.state.started)
    return play(again.workflow, {}, [*log, Entry(len(log) + 1, run.state.time, again)])


def _contended(name: str) -> PlayedStory:
    with tempfile.TemporaryDirectory() as scratch:
        log = asyncio.run(contend(Path(scratch, "log.db"))).entries(name)
    return PlayedStory(log, fold(log))


def _recorded(watch_events: list) -> PlayedStory:
    first = Entry(1, argo.START, admission_of(argo.decoded(argo.sample("failed"))))
    recording = Recording(initial(first), [first])
    for number, watch_event in enumerate(watch_events, 1):
        time, after_gap = argo.START + number * 1000, watch_event.get("afterGap", False)
        if "status" in watch_event:
            recording.saw_workflow(time, argo.decoded(argo.sample(watch_event["status"])), after_gap)
        else:
            pod = argo.decoded(argo.pod(watch_event["pod"], watch_event["code"]))
            recording.saw_pod(time, PodSeen(watch_event["pod"], pod.metadata.name, summarize_pod(pod), after_gap))
            recording.read_evidence(time, pod.metadata.uid, watch_event["output"], "main", ())
            recording.lost_pod(time, pod.metadata.uid, after_gap)
    return PlayedStory(recording.unwritten, recording.state, RECORDER_ORIGIN)
