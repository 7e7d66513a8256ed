"""The commands that answer from the event log alone: explain, replay, report, verify, what-if and others."""
