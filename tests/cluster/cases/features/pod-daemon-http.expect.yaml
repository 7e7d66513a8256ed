origin: specified
want:
  phase: Succeeded
  nodes:
    w[0].server: {phase: Succeeded}
    w[1].found: {phase: Succeeded, result: hello}
    w[1].absent: {phase: Failed, message: "received non-2xx response code: 404"}
    w[1].load: {phase: Succeeded}
