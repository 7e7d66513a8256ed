"""Looking after the log while it is in use: its size, its damage and each namespace's share."""
