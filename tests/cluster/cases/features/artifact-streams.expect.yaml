origin: specified
s3: true
want:
  phase: Succeeded
  nodes:
    w.failing: {phase: Failed, message: {contains: "exit code 3"}}
    w.set: {phase: Succeeded}
    w.use: {phase: Succeeded, outputs: {out: "data: OK 600 data: OK 600"}}
