"""What a Suspend node shows, beyond its transcript."""

from tests.engine.simulator import simulate


def test_an_enum_as_an_inputs_value_becomes_a_drop_down_that_starts_at_the_first_choice():
    run = simulate("""
        templates:
        - name: main
          suspend: {duration: "1"}
          inputs: {parameters: [{name: p, value: '{"enum": ["a", "b"]}'}]}
    """)
    (shown,) = run.state.root.inputs
    assert (shown.enum, shown.default) == (["a", "b"], "a")
