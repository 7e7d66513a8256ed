"""What the log's index holds of each run, and how that is derived from its events."""
