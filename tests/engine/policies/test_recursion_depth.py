"""The limit on how deep templates may call each other."""

from tests.engine.simulator import simulate
from tiphys.controller.model.phases import Phase


def test_a_template_that_calls_itself_twice_ends_soon_and_still_runs_its_exit_handler():
    run = simulate("""
        onExit: work
        templates: [{name: main, steps: [[{name: a, template: main}, {name: b, template: main}]]}]
    """)
    assert run.state.phase is Phase.FAILED
    assert "Maximum recursion depth exceeded" in run.state.message
    assert len(run.state.nodes) < 400
    assert run.state.nodes["w.onExit"].phase is Phase.SUCCEEDED
