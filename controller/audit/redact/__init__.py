"""Taking users' data out of a workflow's events, for `--redact`."""
