origin: specified
want:
  phase: Succeeded
  nodes:
    w[0].plain: {phase: Succeeded}
    w[0].wrapped: {phase: Succeeded, outputs: {out: workflow template}}
    w[0].bad: {phase: Error, message: "invalid podSpecPatch: each of containers needs its name"}
