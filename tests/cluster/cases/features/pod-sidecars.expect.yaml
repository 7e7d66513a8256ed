origin: specified
volumes: 1
want:
  phase: Succeeded
  nodes:
    w[0].write: {phase: Succeeded, exitCode: "0"}
    w[0].broken: {phase: Failed, message: "side: Error (exit code 4)"}
    w[1].read: {phase: Succeeded}
