origin: specified
want:
  phase: Succeeded
  nodes:
    w[0].good: {phase: Succeeded, outputs: {order: aabc}}
    w[0].bad: {phase: Failed, message: "b: Error (exit code 3)"}
    w[0].bad.a: {phase: Error, message: {contains: 'dependency "b" exited with non-zero code: 3'}}
    w[0].bad.b: {phase: Failed}
