origin: specified
want:
  phase: Succeeded
  nodes:
    w.plain: {phase: Succeeded}
    w.wrapped: {phase: Succeeded, outputs: {out: workflow template}}
    w.bad: {phase: Error, message: "invalid podSpecPatch: each of containers needs its name"}
