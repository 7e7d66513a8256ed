import pytest

from tests.lint.specs import steps, summary


@pytest.mark.parametrize(
    ("name", "test", "of_the_workflow", "of_a_step"),
    [
        ("exit", "!= 'Succeeded'", "?exit-hook-expression@expression", ""),
        ("exit", "== 'Running'", "?hook-never-runs@expression", "?hook-never-runs@expression"),
        ("other", "== 'Running'", "", ""),
        ("other", "== 'failed'", "?hook-never-runs@expression", "?hook-never-runs@expression"),
    ],
)
def test_hook_expressions(name, test, of_the_workflow, of_a_step):
    hooks = f"hooks: {{{name}: {{template: leaf, expression: OWNER.status {test}}}}}"
    assert summary(spec=hooks.replace("OWNER", "workflow")) == of_the_workflow
    assert summary(steps(hooks.replace("OWNER", "steps.a"))) == of_a_step


def test_on_exit_hides_the_exit_hook():
    assert summary(spec="{onExit: leaf, hooks: {exit: {template: leaf}}}") == "?hook-never-runs@exit"
