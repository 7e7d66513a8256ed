"""Commands that answer about a run."""
