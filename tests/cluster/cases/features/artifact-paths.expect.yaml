origin: specified
s3: true
want:
  phase: Succeeded
  nodes:
    w[1].use: {phase: Succeeded, outputs: {out: "2 2 755 640 666 700 600"}}
