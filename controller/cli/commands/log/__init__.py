"""Commands that look after a log."""
