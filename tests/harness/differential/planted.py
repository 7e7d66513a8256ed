"""Faults to give Tiphys, each of which the tester must find. Each replaces constants, by their dotted names."""

PLANTED: dict[str, dict[str, object]] = {
    # `<`, `>` and `&` in JSON that a step is given are no longer escaped as Go does.
    "json-escapes": {"tiphys.controller.engine.spec.loop_items._HTML_ESCAPES": {}},
    # The pods of exit handlers get the wrong label.
    "exit-label": {"tiphys.controller.model.names.ON_EXIT_LABEL": "workflows.argoproj.io/onexit"},
    # A container set's member that exits with 1 is an Error.
    "member-phase": {"tiphys.controller.engine.pods.container_sets._WRAPPER_FAILED": 1},
}
