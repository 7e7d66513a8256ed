"""Every rule has a sentence, and whatever the engine does can be explained."""

import string

import pytest
import yaml
from msgspec.structs import replace

from tests.audit.explain.helpers import history_of, played, printed
from tests.engine.nodes.test_adoption import adopted, retried
from tests.engine.simulator import admitted, play
from tests.engine.test_generated import given
from tests.engine.test_transcripts import CASE, FOLDER
from tiphys.controller.audit.explain.select_explainer import explainer_for
from tiphys.controller.audit.explain.sentences.placeholders import Placeholders
from tiphys.controller.audit.explain.sentences.rules import GENERIC, SENTENCES
from tiphys.controller.audit.redact.events import redacted
from tiphys.controller.model.events import workflow as e
from tiphys.controller.model.events.rules import Rule
from tiphys.controller.model.state.fold import fold


def test_the_sentences_are_for_exactly_the_engines_rules():
    assert set(SENTENCES) == set(Rule), "each rule needs a line in controller/audit/explain/sentences/rules.py"


def test_sentences_ask_only_for_placeholders_that_exist():
    asked = {
        name for text in [GENERIC, *SENTENCES.values()] for _, name, _, _ in string.Formatter().parse(text) if name
    }
    assert asked <= set(vars(Placeholders))


def check_everything_is_explained(log, is_redacted=False):
    explainer, state = explainer_for(history_of(log, is_redacted)), fold(log)
    assert {each.event.rule for each in log if isinstance(each.event, e.Decision)} <= set(SENTENCES)
    assert explainer.root_cause() in ("", *state.nodes)
    for name in ["", *(name for tier in explainer.aliases() for name in tier)]:
        explanation = explainer.explain(name)
        for link in (*explanation.chain, *explanation.notes):
            assert link.time == log[link.seq - 1].time and link.text.endswith((".", "…", ".)")), link
            assert (link.basis == "observed") <= isinstance(log[link.seq - 1].event, e.Observation), link
            assert is_redacted or not any(line.startswith("?") for line in link.details), link
        assert explanation.chain[-1].basis == "observed" or "dag.target" in explanation.chain[-1].text, explanation


def moments(log):
    """The log as it stands after each observation has been decided on."""
    return [log[:index] for index, entry in enumerate(log) if index and isinstance(entry.event, e.Observation)] + [log]


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.txt")), ids=lambda path: path.stem)
def test_every_node_of_the_engines_transcripts_is_traced_to_an_observation_at_every_moment(path):
    for case in CASE.finditer(path.read_text()):
        whole = played(yaml.safe_load(case["given"])).log
        for log in moments(whole):
            check_everything_is_explained(log)
        check_everything_is_explained(list(redacted(history_of(whole)).entries()), is_redacted=True)


@pytest.mark.parametrize("first", range(0, 40, 10))
def test_generated_workflows_are_explained_when_running_retried_and_adopted(first):
    for seed in range(first, first + 10):
        spec, world = given(seed)
        run = play(admitted(spec), world)
        halfway = (logs := moments(run.log))[len(logs) // 2]
        again = retried(run, {}, lambda node: node.failed or node.in_exit_handler)
        for log in (run.log, halfway, again.log, adopted(fold(halfway), {}).log):
            check_everything_is_explained(log)


def test_a_rule_from_a_newer_release_gets_the_generic_sentence():
    log = play(admitted("templates: [{name: main, container: {image: i}}]"), {"w": "stuck Locked"}).log
    log[-1] = replace(log[-1], event=replace(log[-1].event, rule="lock.waiting", message="waits for mutex m"))
    assert "Rule lock.waiting decided NodeChanged for w: Pending (waits for mutex m)." in printed(log)
