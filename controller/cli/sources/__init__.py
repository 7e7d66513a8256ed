"""Where the commands that only read get their answers: from a log, or from a server."""
