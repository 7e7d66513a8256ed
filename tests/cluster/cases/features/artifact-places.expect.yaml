origin: specified
s3: true
want:
  phase: Succeeded
  nodes:
    w[0].forget: {phase: Error, message: {contains: "artifact out: /none: no such file or directory"}}
    w[0].absent: {phase: Error, message: {contains: "artifact tree failed to load"}}
    w[1].use: {phase: Succeeded, outputs: {out: "one two 600:0 400:0"}}
    w[1].list: {phase: Succeeded, result: "[true]"}
    w[1].apply: {phase: Succeeded, outputs: {name: made}}
